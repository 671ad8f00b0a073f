"""Arithmetic on whole cents."""


def percent_of(cents, percent):
    """`percent` of an amount, with half a cent rounded up."""
    return (cents * percent + 50) // 100


def format_cents(cents):
    sign = "-" if cents < 0 else ""
    dollars, rest = divmod(abs(cents), 100)
    return sign + "$" + format(dollars, ",") + "." + str(rest).zfill(2)
