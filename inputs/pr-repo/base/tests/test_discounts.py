import pytest
from billing.discounts import discount_percent, line_total


@pytest.mark.parametrize("quantity, percent", [(1, 0), (9, 0), (25, 5), (120, 10), (1000, 15)])
def test_tiers(quantity, percent):
    assert discount_percent(quantity) == percent


def test_tier_starts_at_its_minimum():
    assert discount_percent(50) == 10


def test_line_total():
    assert line_total(199, 20) == 3781
