from datetime import date

from billing import terms


def test_due_after_thirty_days():
    assert terms.due_date(date(2026, 3, 2)) == date(2026, 4, 1)


def test_weekend_moves_to_monday():
    assert terms.due_date(date(2026, 3, 5)) == date(2026, 4, 6)
