from leap import is_leap


def test_ordinary_leap_year():
    assert is_leap(2024) is True


def test_ordinary_common_year():
    assert is_leap(2023) is False


def test_century_that_leaps():
    assert is_leap(2000) is True


def test_century_that_does_not():
    assert is_leap(1900) is False
