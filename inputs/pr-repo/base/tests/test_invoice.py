from datetime import date

import pytest
from billing.invoice import Invoice


@pytest.fixture
def invoice():
    invoice = Invoice(issued=date(2026, 3, 2), tax_percent=8)
    invoice.add("pallet", 4500, 2)
    return invoice


def test_total_includes_tax(invoice):
    assert invoice.total() == 9720


def test_case_of_ten_is_discounted(invoice):
    invoice.add("crate", 1000, 10)
    assert invoice.subtotal() == 18500


def test_summary(invoice):
    assert invoice.summary() == "$97.20 due 2026-04-01"


def test_empty_line_is_refused(invoice):
    with pytest.raises(ValueError):
        invoice.add("crate", 1000, 0)
