import pytest
from wordstats import words


@pytest.mark.parametrize(
    "text, expected",
    [
        ("one two", ["one", "two"]),
        ("Stop. STOP!", ["stop", "stop"]),
        ("don't 'quote' me", ["don't", "quote", "me"]),
        ("rain,wind\tand\nsnow", ["rain", "wind", "and", "snow"]),
    ],
)
def test_splits(text, expected):
    assert words(text) == expected


def test_empty_text():
    assert words("  ") == []
