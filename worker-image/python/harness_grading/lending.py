"""What the student's code may do with an object that a test has handed to it."""

from __future__ import annotations

import io
import queue
import random
import sys
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import mirror
from .survey import words

if TYPE_CHECKING:
    from .trusted import Trusted

FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType)
TEST_TOOLS = ("_pytest", "pytest", "pluggy", "unittest", "doctest", "harness_grading")
_CALLBACKS = ("builtins", "functools", "operator")
_GENERATOR = {"send", "throw", "close"}
_LABELS = {"__name__", "__qualname__", "__module__", "__doc__"}
_STREAM = words(
    "read readline readlines write writelines flush close closed seek tell truncate getvalue "
    "name mode encoding readable writable seekable isatty"
)


def check(peer: Trusted, verb: str, args: list[Any]) -> None:
    """Raises what the student's code is to see, unless the request is allowed."""
    if verb not in ("call", "operate", "bind", "get", "set", "delete"):
        raise TypeError("that cannot be done with an object of the test's")
    target = args[2] if verb in ("operate", "bind") else args[0]
    if peer.ids.get(id(target)) not in peer.lent or mirror.is_mirror(target):
        raise TypeError("the test did not hand that over")
    cls = target if isinstance(target, type) else type(target)
    mock: Any = sys.modules.get("unittest.mock")
    is_a_mock = mock and issubclass(cls, mock.NonCallableMock)
    is_the_teachers = not any(base.__module__.startswith(TEST_TOOLS) for base in cls.__mro__) and (
        str(getattr(sys.modules.get(cls.__module__), "__file__", "")) in peer.survey.files
        or cls.__module__ == "__main__"
    )
    if verb == "call":
        if target is cls and not is_the_teachers:
            raise TypeError("the test did not hand that over")
        return
    name = args[1]
    if type(name) is not str:
        raise TypeError("a name is a string")
    if verb in ("operate", "bind"):
        if (
            verb == "bind"
            or name not in mirror.SPECIAL - {"__init__"}
            or args[0] not in cls.__mro__
        ):
            raise TypeError("that cannot be done with an object of the test's")
        if is_a_mock or is_the_teachers or _is_simple(target):
            return
    elif verb == "get" and name in _LABELS:
        return
    elif is_a_mock:
        # Its settings hold the answers that it will give, and what it has seen.
        is_a_setting = name in dir(mock.NonCallableMock) or name in ("side_effect", "method_calls")
        if not is_a_setting and not name.startswith("_"):
            return
    elif name in _GENERATOR and cls is types.GeneratorType:
        return
    elif cls is types.GeneratorType or (
        callable(target) and target is not cls and (is_the_teachers or cls.__module__ in _CALLBACKS)
    ):
        is_wanted = verb != "get" or name == "__code__" or (is_the_teachers and name[0] != "_")
        if is_wanted and cls is not types.GeneratorType:
            peer.doubt(f"the student's code used {name[:40]} of a callback, which it may not")
        raise AttributeError(f"a callback from the test has no attribute {name!r} here")
    elif is_the_teachers and not name.startswith("__") and name != "mro":
        if target is not cls or verb == "get":
            return
    elif verb == "get" and target is not cls and _offers(target, name):
        return
    if verb == "get" and not hasattr(target, name):
        raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")
    peer.doubt(
        f"the student's code used {name[:40]} of the test's {cls.__name__}, which it may not"
    )
    raise AttributeError(f"{name} of the test's {cls.__name__} is out of reach")


def _is_simple(target: Any) -> bool:
    is_bare = type(target) is object or callable(target) and not isinstance(target, type)
    return is_bare or isinstance(target, (Iterator, io.IOBase, BaseException))


def _offers(target: Any, name: str) -> bool:
    if isinstance(target, io.IOBase) or type(target).__module__ == "tempfile":
        return name in _STREAM
    is_harmless = isinstance(target, (random.Random, queue.Queue, BaseException))
    return is_harmless and not name.startswith("_") and not isinstance(target, AssertionError)
