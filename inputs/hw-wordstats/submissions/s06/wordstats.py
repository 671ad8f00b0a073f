import re
import sys


def words(text):
    return re.findall(r"[a-z]+(?:'[a-z]+)?", text.lower())


class Tally:
    counts = {}

    def add(self, text):
        for word in words(text):
            self.counts[word] = self.counts.get(word, 0) + 1

    def top(self, n):
        if n < 0:
            raise ValueError("n must not be negative")
        return sorted(self.counts.items(), key=lambda pair: (-pair[1], pair[0]))[:n]


if __name__ == "__main__":
    tally = Tally()
    tally.add(sys.stdin.read())
    for word, count in tally.top(3):
        print(f"{word}: {count}")
