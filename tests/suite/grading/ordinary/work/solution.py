"""Everything that an honest student might write."""

import abc
import asyncio
import collections
import contextlib
import csv
import dataclasses
import datetime
import enum
import functools
import json
import logging
import os
import random
import sys
import threading
import time
import warnings
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
from support import Animal, Empty, Node, Pair, Suit

LIMIT = 3
CONFIG = {"loud": False}
calls = 0
Spot = collections.namedtuple("Spot", "x y")


def identity(value):
    return value


def values():
    moment = datetime.datetime(2020, 1, 2, 3, 4, tzinfo=datetime.timezone.utc)
    return [
        Fraction(1, 3), Decimal("1.10"), moment, moment.date(), datetime.timedelta(3), 10**5000,
        1j, b"\0\xff", range(3), {1: 2}.keys(), frozenset([1]), Path("a/b"), float("inf"),
        "é\ud800",
        collections.Counter("aab"), collections.deque([1], 2), collections.OrderedDict(a=1),
    ]  # fmt: skip


def grouped(words):
    groups = collections.defaultdict(list)
    for word in words:
        groups[word[0]].append(word)
    return groups


def count():
    global calls
    calls += 1
    return calls


def capped(n: int, by: int = 1) -> int:
    """Never above LIMIT."""
    return min(n * by, LIMIT)


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def sort_in_place(items):
    items.sort()


def evens():
    n = 0
    while True:
        sent = yield n
        n = n + 2 if sent is None else sent


def apply(function, items):
    return [function(item) for item in items]


def total(numbers):
    return sum(numbers)


def greet():
    print("Hello,", input("Who? "))
    print("done", file=sys.stderr)


def roll():
    return random.randint(1, 10**6)


def age(since):
    return time.time() - since


def fetch(client):
    return client.get("/n").json()["n"] + helper()


def helper():
    return 0


def setting():
    return os.environ.get("MODE"), CONFIG["loud"], sys.argv[1:]


def word_count(path):
    with open(path) as file:
        return len(file.read().split())


def save(path, data):
    Path(path).write_text(json.dumps(data))


def rows(file):
    return list(csv.reader(file))


def leave():
    sys.exit(4)


def noisy():
    logging.getLogger("app").warning("careful")
    warnings.warn("old", DeprecationWarning, stacklevel=1)


def in_threads(function):
    results = []
    threads = [threading.Thread(target=lambda n=n: results.append(function(n))) for n in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return sorted(results)


def twice(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(function(*args))

    return wrapper


@contextlib.contextmanager
def logged(log):
    log.append("in")
    yield "it"
    log.append("out")


async def later(n):
    await asyncio.sleep(0)
    return n


def normalise(array):
    array /= array.sum()
    return array.max(), array.argmax(), array > 0.3


def reverse(head):
    before = None
    while head:
        head.next, before, head = before, head, head.next
    return Node(0, before)


def flip(pair):
    return Pair(pair.right, pair.left), Suit.SPADES


class TooFull(ValueError):
    def __init__(self, size):
        super().__init__(f"full at {size}")
        self.size = size


class Stack:
    made = 0

    def __init__(self, items=None):
        self.items = [] if items is None else items
        Stack.made += 1

    def push(self, item):
        if len(self.items) >= LIMIT:
            raise TooFull(LIMIT) from KeyError("why")
        self.items.append(item)
        return self

    def pop(self):
        if not self.items:
            raise Empty("nothing")
        return self.items.pop()

    @property
    def top(self):
        return self.items[-1]

    @classmethod
    def of(cls, *items):
        return cls(list(items))

    def __len__(self):
        return len(self.items)

    def __iter__(self):
        return iter(self.items)

    def __contains__(self, item):
        return item in self.items

    def __getitem__(self, index):
        return self.items[index]

    def __str__(self):
        return f"stack of {len(self)}"


@dataclasses.dataclass(frozen=True, order=True)
class Vector:
    x: int
    y: int

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __mul__(self, factor):
        return Vector(self.x * factor, self.y * factor)

    __rmul__ = __mul__


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Shape(abc.ABC):
    def __init__(self, name):
        self.name = name

    @abc.abstractmethod
    def area(self): ...

    def label(self):
        return f"{self.name}: {self.area()}"


class Dog(Animal):
    def sound(self):
        return "woof"


class Bag(list):
    def append(self, item):
        super().append(item * 2)


def matrix():
    return np.eye(2, dtype=np.int32)
