"""Notes which of the watched lines run. Code with no watched line left to run is not traced."""

from __future__ import annotations

import dis
import json
import os
import sys
import threading
from types import CodeType, FrameType
from typing import Any

# Tracing is slow. A function that runs this many lines is counted as fully run and left alone,
# since no claim about it is better than a test that times out.
MOST_EVENTS = 300_000

# The tests may mock these.
_open, _write, _close, _realpath = os.open, os.write, os.close, os.path.realpath


def _lines(code: CodeType) -> set[int]:
    return {line for _, line in dis.findlinestarts(code) if line}


def _all_lines(code: CodeType) -> set[int]:
    inner = (_all_lines(const) for const in code.co_consts if isinstance(const, CodeType))
    return _lines(code).union(*inner)


class Watcher:
    def __init__(self, root: str, lines: dict[str, list[int]], hits: str) -> None:
        self.hits = hits
        self.watched = {os.path.join(root, name): (name, set(lines[name])) for name in lines}
        # By id, since hashing code is slow. `seen` keeps each id from being used again.
        self.tracers: dict[int, Any] = {}
        self.seen: list[CodeType] = []
        self.files: dict[str, tuple[str, set[int]] | None] = {}
        # The lines of code that have not run yet, once `code_lines` has found them.
        self.left: set[tuple[str, int]] | None = None

    def code_lines(self) -> dict[str, list[int]]:
        """The watched lines that hold code, as opposed to comments and blank lines."""
        found = {}
        for path, (name, lines) in self.watched.items():
            try:
                with open(path, "rb") as source:
                    code = compile(source.read(), path, "exec", dont_inherit=True)
            except (OSError, SyntaxError, ValueError, RecursionError):
                continue
            found[name] = sorted(lines & _all_lines(code))
        self.left = {(name, line) for name in found for line in found[name]}
        return found

    def note(self, text: str) -> None:
        """Appends at once, so that a crash, a fork or a closed descriptor loses nothing."""
        try:
            file = _open(self.hits, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            _write(file, f"{text}\n".encode())
            _close(file)
        except OSError:
            pass

    def arm(self) -> None:
        """Tracing slows every call, so it ends when there is nothing left to see."""
        tracer = None if self.left == set() else self.on_call
        if tracer or sys.gettrace() == self.on_call:
            threading.settrace(tracer)
            sys.settrace(tracer)

    def on_call(self, frame: FrameType, _event: str, _arg: object) -> Any:
        try:
            return self.tracers[id(frame.f_code)]
        except KeyError:
            return self.first_call(frame)

    def first_call(self, frame: FrameType) -> Any:
        code = frame.f_code
        if code.co_filename not in self.files:
            self.files[code.co_filename] = self.watched.get(_realpath(code.co_filename))
        file = self.files[code.co_filename]
        self.seen.append(code)
        self.tracers[id(code)] = file and self.tracer(id(code), file[0], file[1] & _lines(code))
        # A function's first line has run by the time that it is called.
        if self.tracers[id(code)] and code.co_name != "<module>":
            self.tracers[id(code)](frame, "line", None)
        return self.tracers[id(code)]

    def tracer(self, key: int, name: str, pending: set[int]) -> Any:
        events = 0

        def on_line(frame: FrameType, event: str, _arg: object) -> Any:
            nonlocal events
            events += 1
            if events > MOST_EVENTS or (event == "line" and frame.f_lineno in pending):
                for line in sorted(pending) if events > MOST_EVENTS else [frame.f_lineno]:
                    pending.discard(line)
                    self.note(f"{line} {name}")
                    if self.left:
                        self.left.discard((name, line))
            if not pending:
                self.tracers[key] = None
                frame.f_trace_lines = False
            return on_line

        return on_line if pending else None


current: Watcher | None = None


def start(orders: str) -> None:
    global current
    with open(orders, encoding="utf-8") as file:
        current = Watcher(**json.load(file))
    current.arm()
