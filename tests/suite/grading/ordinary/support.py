"""A support file: both the tests and the student's code import it."""

import enum
from collections import namedtuple

Pair = namedtuple("Pair", "left right")


class Suit(enum.Enum):
    HEARTS = 1
    SPADES = 2


class Node:
    def __init__(self, value, next=None):
        self.value, self.next = value, next

    def to_list(self):
        node, values = self, []
        while node:
            values.append(node.value)
            node = node.next
        return values


class Animal:
    def describe(self):
        return f"it says {self.sound()}"


class Empty(Exception):
    pass
