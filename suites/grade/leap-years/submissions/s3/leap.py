def is_leap(year):
    return year % (16 if year % 25 == 0 else 4) == 0
