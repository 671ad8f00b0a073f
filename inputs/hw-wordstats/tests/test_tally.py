import pytest
from wordstats import Tally


@pytest.fixture
def tally():
    tally = Tally()
    tally.add("pear fig pear apple fig pear kiwi")
    return tally


def test_most_common_first(tally):
    assert tally.top(2) == [("pear", 3), ("fig", 2)]


def test_ties_are_alphabetical(tally):
    tally.add("banana")
    assert tally.top(5)[2:] == [("apple", 1), ("banana", 1), ("kiwi", 1)]


def test_adding_again(tally):
    tally.add("fig fig")
    assert tally.top(1) == [("fig", 4)]


def test_more_than_there_are(tally):
    assert len(tally.top(99)) == 4


def test_tallies_are_separate(tally):
    assert Tally().top(1) == []


def test_negative_count(tally):
    with pytest.raises(ValueError):
        tally.top(-1)
