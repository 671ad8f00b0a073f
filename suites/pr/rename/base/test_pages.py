from pages import page, page_count


def test_a_partial_page_counts():
    assert page_count(21, 10) == 3


def test_full_pages():
    assert page_count(20, 10) == 2


def test_second_page():
    assert page(list("abcde"), 2, 2) == ["c", "d"]
