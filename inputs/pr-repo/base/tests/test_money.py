import pytest
from billing.money import format_cents, percent_of


def test_half_a_cent_rounds_up():
    assert percent_of(10, 5) == 1
    assert percent_of(9, 5) == 0


@pytest.mark.parametrize("cents, text", [(5, "$0.05"), (123456, "$1,234.56"), (-250, "-$2.50")])
def test_format(cents, text):
    assert format_cents(cents) == text
