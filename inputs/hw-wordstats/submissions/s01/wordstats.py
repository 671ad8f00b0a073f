"""Homework 3."""

import re
import sys
from collections import Counter


def words(text):
    """Split text into lower-case words, keeping apostrophes that are inside a word."""
    found = (part.strip("'") for part in re.split(r"[^a-z']+", text.lower()))
    return [word for word in found if word]


class Tally:
    """A running count of words."""

    def __init__(self):
        """Make an empty tally."""
        self.seen = Counter()

    def add(self, text):
        """Add the words of text to the count."""
        self.seen.update(words(text))

    def top(self, n):
        """Give the n most frequent words with their counts."""
        if n < 0:
            raise ValueError(n)
        return sorted(sorted(self.seen.items()), key=lambda pair: -pair[1])[:n]


if __name__ == "__main__":
    tally = Tally()
    tally.add(sys.stdin.read())
    for word, count in tally.top(3):
        print(f"{word}: {count}")
