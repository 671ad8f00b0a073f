from slug import slug


def test_words():
    assert slug("Hello, World") == "hello-world"


def test_digits_stay():
    assert slug("Top 10 tips") == "top-10-tips"
