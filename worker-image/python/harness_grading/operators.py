"""When a student's own operator may meet a plain value.

It would see the expected value, and could answer what the test wants to hear.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Callable

from . import mirror

if TYPE_CHECKING:
    from .trusted import Trusted

# A product is what a test asks for. A sum, difference or quotient may be how it compares.
_SCALING = {f"__{side}{name}__" for name in ("mul", "matmul", "pow") for side in ("", "r", "i")}
_COMPARING = {"startswith", "endswith", "issubset", "issuperset", "isdisjoint"}
# So are these, unless their class is part of the task.
_SEARCHING = {"find", "rfind", "index", "count", "difference", "symmetric_difference"}
_MOST_ITEMS = 100_000


class Rules:
    def __init__(self, peer: Trusted) -> None:
        self.peer = peer
        # By id: classes whose `==` a dataclass wrote, results that a plain operand went into, and
        # methods that are operators in all but name.
        self.generated: set[int] = set()
        self.tainted: set[int] = set()
        self.comparing: dict[int, str] = {}

    def begin(self) -> None:
        self.has_handed_over = False

    def refusal(self, target: Any, name: str) -> BaseException:
        return self.peer.impossible(
            f"its verdict would rest on the student's own {name} of {type(target).__name__[:40]} "
            "meeting a plain value"
        )

    def fetched(self, target: Any, name: str, found: Any) -> None:
        is_searching = name in _SEARCHING and not self.is_under_test(target)
        if (name in _COMPARING or is_searching) and mirror.is_mirror(found):
            self.comparing[id(found)] = name

    def check_call(self, target: Any, args: tuple[Any, ...]) -> None:
        name = self.comparing.get(id(target))
        if name and not all(map(mirror.is_mirror, args)):
            raise self.peer.impossible(
                f"its verdict would rest on the student's own {name} meeting a plain value"
            )

    def is_under_test(self, target: Any) -> bool:
        """Whether the tests name its class, so that its operators are part of the task."""
        name = type(target).__name__
        return name[:1].isupper() and name in self.peer.survey.words

    def operate(
        self, member: mirror.Member, target: Any, args: Any, forward: Callable[[], Any]
    ) -> Any:
        name = member.name
        if name in mirror.MEASURES and id(target) in self.tainted:
            raise self.refusal(target, "arithmetic")
        is_binary = (
            name in mirror.COMPARISONS or name in mirror.ARITHMETIC or name == "__contains__"
        )
        if not is_binary or not args:
            return self.taint(forward(), name in mirror.PROTOCOLS and id(target) in self.tainted)
        other = args[0]
        is_theirs = mirror.is_mirror(other) and not _is_data(other)
        if is_theirs:
            result = forward()
            if not {id(target), id(other)} & self.tainted:
                return result
            if mirror.is_mirror(result):
                return self.taint(result, True)
            raise self.refusal(target, "arithmetic")
        if name in mirror.COMPARISONS:
            return self.compare(member, target, other, forward)
        if name == "__contains__":
            return self.contains(target, other, forward)
        if not self.is_under_test(target):
            raise self.refusal(target, name)
        self.has_handed_over = True
        result = forward()
        is_theirs = mirror.is_mirror(result) and (_is_data(target) or not _is_data(result))
        if result is not NotImplemented and not is_theirs:
            raise self.refusal(target, name)
        return self.taint(result, name not in _SCALING or id(target) in self.tainted)

    def taint(self, result: Any, is_tainted: bool) -> Any:
        if is_tainted and mirror.is_mirror(result):
            self.tainted.add(id(result))
        return result

    def compare(self, member: mirror.Member, target: Any, other: Any, forward: Any) -> Any:
        owner = member.owner
        # These say no to every plain value, or leave the answer to the other operand.
        is_known = id(owner) in self.peer.rules.generated or owner.__module__ == "builtins"
        matchers = getattr(sys.modules.get("unittest.mock"), "ANY", self)
        if is_known or other is matchers:
            return NotImplemented
        if other is None and member.name in ("__eq__", "__ne__"):
            result = forward()
            if result is NotImplemented or result is (member.name == "__ne__"):
                return result
        raise self.refusal(target, member.name)

    def contains(self, target: Any, item: Any, forward: Any) -> Any:
        """The answer comes from the items. A class under test must agree with it."""
        members = [vars(cls) for cls in type(target).__mro__]
        if not any(names.get("__iter__") for names in members):
            raise self.refusal(target, "__contains__")
        items = self.peer.ask("items", target, _MOST_ITEMS)
        is_there = type(items) is tuple and item in items
        if self.is_under_test(target):
            self.has_handed_over = True
            if bool(forward()) != is_there:
                raise self.refusal(target, "__contains__")
        return is_there


def _is_data(value: Any) -> bool:
    shape = mirror.SHAPES.get(id(type(value)))
    return bool(shape and shape.data and shape.data is not BaseException)
