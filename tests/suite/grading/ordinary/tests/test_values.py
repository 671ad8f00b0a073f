import collections
import copy
import dataclasses
import datetime
import inspect
import types
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import solution
from solution import *  # noqa: F403
from solution import Bag, Colour, Dog, Shape, Spot, Stack, TooFull, Vector, identity
from support import Animal, Empty, Node, Pair, Suit

# ruff: noqa: F405


def test_standard_values():
    moment = datetime.datetime(2020, 1, 2, 3, 4, tzinfo=datetime.timezone.utc)
    expected = [
        Fraction(1, 3), Decimal("1.10"), moment, moment.date(), datetime.timedelta(3), 10**5000,
        1j, b"\0\xff", range(3), {1: 2}.keys(), frozenset([1]), Path("a/b"), float("inf"),
        "é\ud800",
        collections.Counter("aab"), collections.deque([1], 2), collections.OrderedDict(a=1),
    ]  # fmt: skip
    assert values() == expected
    assert list(map(type, values())) == list(map(type, expected))


@pytest.mark.parametrize("value", [[1], {"a": []}, (1, "b"), "some text", 2.5, object(), len, int])
def test_identity(value):
    assert identity(value) is value


def test_wrong_value():
    assert identity(1) == 1.5


def test_wrong_type():
    assert isinstance(identity(1), bool)


def test_default_dict():
    groups = grouped(["ab", "ac"])
    assert groups == {"a": ["ab", "ac"]} and groups["z"] == []


def test_cycles_and_sharing():
    inner = []
    outer = [inner, inner]
    inner.append(outer)
    assert identity(outer)[1][0] is outer


def test_mutated_argument():
    items = [3, 1, 2]
    assert sort_in_place(items) is None and items == [1, 2, 3]


def test_list_changed_after_it_was_passed():
    items = [1]
    stack = Stack(items)
    items.append(2)
    assert stack.pop() == 2 and items == [1]


def test_attribute_changed_in_place(stack):
    stack.items.append(9)
    assert stack.top == 9 and vars(stack) == {"items": [1, 2, 9]}
    stack.items = [5]
    assert stack.pop() == 5


def test_protocols(stack):
    assert (len(stack), list(stack), stack[-1], str(stack), bool(stack)) == (
        2, [1, 2], 2, "stack of 2", True,
    )  # fmt: skip
    assert 2 in stack and 7 not in stack and stack.push(3) is stack
    assert not callable(stack) and not hasattr(stack, "peek") and stack != [1, 2, 3]


def test_classes():
    before = Stack.made
    stack = Stack.of(1)
    assert isinstance(stack, Stack) and type(stack) is Stack and Stack.made == before + 1
    assert inspect.isclass(Stack) and Stack.__name__ == "Stack" and "push" in dir(Stack)
    assert copy.deepcopy(stack).items is not stack.items


def test_own_exception(stack):
    with pytest.raises(TooFull, match="full at 3") as caught:
        stack.push(3).push(4)
    assert caught.value.size == 3 and isinstance(caught.value, ValueError)
    assert isinstance(caught.value.__cause__, KeyError)


def test_other_exceptions():
    with pytest.raises(Empty, match="nothing"):
        Stack().pop()
    with pytest.raises(FileNotFoundError) as caught:
        word_count("absent.txt")
    assert (caught.value.errno, caught.value.filename) == (2, "absent.txt")
    with pytest.raises(SystemExit) as left:
        leave()
    assert left.value.code == 4
    with pytest.raises(RecursionError):
        factorial(10**5)


def test_wrong_exception():
    with pytest.raises(KeyError):
        Stack().pop()


def test_uncaught_exit():
    leave()


def test_operators():
    assert Vector(1, 2) + Vector(1, 1) == Vector(2, 3) and Vector(1, 2) < Vector(2, 0)
    assert Vector(1, 2) * 2 == 2 * Vector(1, 2) == Vector(2, 4) and Vector(1, 2) != (1, 2)
    assert {Vector(1, 2): "a"}[Vector(1, 2)] == "a" and identity({Vector(0, 0)}) == {Vector(0, 0)}
    assert eval(repr(Vector(1, 2))) == Vector(1, 2)
    assert dataclasses.asdict(Vector(1, 2)) == {"x": 1, "y": 2}
    with pytest.raises(dataclasses.FrozenInstanceError):
        Vector(1, 2).x = 3


def test_subclasses_of_builtins():
    spot, bag = Spot(1, 2), Bag()
    bag.append(2)
    assert spot == (1, 2) and spot.y == 2 and repr(spot) == "Spot(x=1, y=2)"
    assert bag == [4] and isinstance(bag, list) and len(bag) == 1


def test_enumeration():
    assert Colour(1) is Colour.RED is Colour["RED"] and [it.value for it in Colour] == [1, 2]


def test_generator():
    numbers = evens()
    assert isinstance(numbers, (types.GeneratorType,)) and isinstance(numbers, Iterator)
    assert [next(numbers), next(numbers), numbers.send(10)] == [0, 2, 10]
    assert inspect.isgeneratorfunction(evens) and total(n for n in range(4)) == 6


def test_callbacks():
    seen = []
    assert apply(lambda n: seen.append(n) or n * 2, [1, 2]) == [2, 4] and seen == [1, 2]
    assert apply(str.upper, ["a"]) == ["A"] and in_threads(lambda n: -n) == [-3, -2, -1, 0]
    with pytest.raises(ZeroDivisionError):
        apply(lambda n: 1 / n, [0])


def test_failure_in_a_callback():
    def check(n):
        assert n == 2

    apply(check, [1])


def test_decorator_and_context():
    @twice
    def increment(n):
        return n + 1

    log = []
    with logged(log) as it:
        assert (it, log) == ("it", ["in"])
    assert increment(1) == 3 and increment.__name__ == "increment" and log == ["in", "out"]


def test_subclassing():
    class Square(Shape):
        def __init__(self, side):
            super().__init__("square")
            self.side = side

        def area(self):
            return self.side**2

    assert Square(3).label() == "square: 9" and isinstance(Square(1), Shape)
    with pytest.raises(TypeError):
        Shape("none")


def test_support_classes():
    head = None
    for value in range(3000):
        head = Node(value, head)
    result = reverse(head)
    assert isinstance(result, Node) and result.to_list()[1:4] == [0, 1, 2] and head.next is None
    assert flip(Pair(1, 2)) == (Pair(2, 1), Suit.SPADES) and type(flip(Pair(1, 2))[0]) is Pair
    assert isinstance(Dog(), Animal) and Dog().describe() == "it says woof"


def test_numpy():
    array = np.array([1.0, 3.0])
    most, where, mask = normalise(array)
    np.testing.assert_allclose(array, [0.25, 0.75])
    assert most == pytest.approx(0.75) and type(where) is np.int64 and mask.tolist() == [0, 1]
    assert matrix().dtype == np.int32 and matrix().shape == (2, 2)


def test_state_is_kept():
    assert count() == 1


def test_state_is_still_kept():
    assert count() == 2 and solution.calls == 2


@pytest.mark.parametrize("function", [identity, factorial])
def test_parametrised_by_function(function):
    assert function(2) == 2


@pytest.mark.skip
def test_switched_off():
    raise AssertionError
