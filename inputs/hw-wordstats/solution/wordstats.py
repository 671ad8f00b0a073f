"""Counts the words of a text."""

import re
import sys


def words(text):
    """Return the words of text in lower case. An apostrophe inside a word belongs to it."""
    return re.findall(r"[a-z]+(?:'[a-z]+)?", text.lower())


class Tally:
    """How often each word has been seen."""

    def __init__(self):
        """Start with no words."""
        self.counts = {}

    def add(self, text):
        """Count every word of text."""
        for word in words(text):
            self.counts[word] = self.counts.get(word, 0) + 1

    def top(self, n):
        """Return the n most common (word, count) pairs, with ties in alphabetical order."""
        if n < 0:
            raise ValueError("n must not be negative")
        return sorted(self.counts.items(), key=lambda pair: (-pair[1], pair[0]))[:n]


if __name__ == "__main__":
    tally = Tally()
    tally.add(sys.stdin.read())
    for word, count in tally.top(3):
        print(f"{word}: {count}")
