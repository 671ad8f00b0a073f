"""When an invoice must be paid."""

from datetime import timedelta

NET_DAYS = 30


def due_date(issued):
    due = issued + timedelta(days=NET_DAYS)
    while due.weekday() >= 5:
        due += timedelta(days=1)
    return due
