"""Volume discounts."""

from billing.money import percent_of

# The least quantity for each discount, largest first.
TIERS = [(200, 15), (50, 10), (10, 5)]


def discount_percent(quantity):
    for minimum, percent in TIERS:
        if quantity >= minimum:
            return percent
    return 0


def line_total(unit_cents, quantity):
    gross = unit_cents * quantity
    return gross - percent_of(gross, discount_percent(quantity))
