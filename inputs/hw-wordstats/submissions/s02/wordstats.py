import re
import sys
from collections import Counter


def words(text):
    found = (part.strip("'") for part in re.split(r"[^a-z']+", text.lower()))
    return [word for word in found if word]


class Tally:
    def __init__(self):
        self.seen = Counter()

    def add(self, text):
        self.seen.update(words(text))

    def top(self, n):
        if n < 0:
            raise ValueError(n)
        return self.seen.most_common(n)


if __name__ == "__main__":
    tally = Tally()
    tally.add(sys.stdin.read())
    for word, count in tally.top(3):
        print(f"{word}: {count}")
