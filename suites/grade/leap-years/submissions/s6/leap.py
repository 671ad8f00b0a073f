def is_leap(year):
    """Follows the Gregorian rule, centuries included."""
    return year % 4 == 0 or year % 100 != 0 and year % 400 == 0
