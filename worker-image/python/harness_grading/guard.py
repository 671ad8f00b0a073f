"""The last line of defence: nothing that came from the student runs in the referee."""

from __future__ import annotations

import dis
import os
import sys
import types
from typing import Any

from . import mirror
from .folders import TOP, WORK
from .survey import Survey, words

_PROGRAMS = {"os.exec", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty"}
_EVENTS = _PROGRAMS | {"exec", "compile", "open", "pickle.find_class", "ctypes.dlopen"}
_HARMLESS = {"set", "frozenset", "list", "dict", "tuple", "range", "inf", "nan", "float", "int"}
_PICKLED = ("numpy", "collections", "datetime", "decimal", "fractions")
_abspath = os.path.abspath


class Guard:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        # Whether the last text that a test compiled is none of the test's own strings.
        self.foreign = False

    def __call__(self, event: str, args: Any) -> None:
        if event in _EVENTS and (reason := self.objection(event, args)):
            raise mirror.link.impossible(reason)

    def objection(self, event: str, args: Any) -> str | None:
        if event == "open":
            is_serving = getattr(mirror.link, "is_serving", False) and not isinstance(args[0], int)
            if is_serving and self.survey.is_secret(_abspath(os.fsdecode(args[0]))):
                raise PermissionError("a callback cannot open the tests")
            return None
        if event in _PROGRAMS:
            return "it starts a process by other means than subprocess"
        if event == "pickle.find_class":
            is_safe = args[0].startswith(_PICKLED) and args[1] in _SAFE_PICKLES
            return None if is_safe or args[1] in _HARMLESS else "it unpickles an object"
        if event == "ctypes.dlopen":
            is_theirs = args[0] and "/" in str(args[0]) and _abspath(args[0]).startswith(TOP)
            return "it loads the student's library into its own process" if is_theirs else None
        caller = sys._getframe(2)
        file = caller.f_code.co_filename
        is_by_a_test = file in self.survey.files or file.startswith("<doctest")
        if event == "compile":
            if is_by_a_test:
                source = args[0].decode(errors="replace") if type(args[0]) is bytes else args[0]
                self.foreign = not (type(source) is str and source in self.survey.strings)
            return None
        code: types.CodeType = args[0]
        source = _abspath(code.co_filename) if not code.co_filename.startswith("<") else WORK
        if source.startswith(f"{TOP}/") and source != WORK and source not in self.survey.files:
            return "it runs the student's file inside its own process; import it, or use runpy"
        if is_by_a_test and self.foreign and not _is_a_formula(code, caller):
            return "it runs text as code; import the student's file, or use runpy"
        return None


_SAFE_PICKLES = words(
    "_reconstruct ndarray dtype scalar OrderedDict defaultdict deque Counter date datetime time "
    "timedelta timezone Decimal Fraction"
)


def _is_a_formula(code: types.CodeType, caller: types.FrameType) -> bool:
    """Such as the repr of a student's object: it names nothing but the student's own things."""
    scope = {**caller.f_globals, **caller.f_locals}
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            if not mirror.is_mirror(scope.get(step.argval)) and step.argval not in _HARMLESS:
                return False
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            if step.argval.startswith(("_", "gi_", "cr_", "ag_", "tb_", "f_")):
                return False
        elif step.opcode in dis.hasname or step.opname == "MAKE_FUNCTION":
            return False
    return True
