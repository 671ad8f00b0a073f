"""What the worker asks of the test driver, and the events that the driver sends back."""

from __future__ import annotations

import json
import os

import harness_watch

# The tests may mock these.
_dumps, _write, _getpid = json.dumps, os.write, os.getpid

TRACE_CHARS = 6000


class Channel:
    def __init__(self, orders_path: str) -> None:
        with open(orders_path, encoding="utf-8") as file:
            orders = json.load(file)
        self.root = os.getcwd()
        self.config: str | None = orders["config"]
        self.site: str = orders["site"]
        self.files: list[str] | None = orders["files"]
        self.changed: list[str] = orders["changed"]
        self.removed: set[str] = set(orders["removed"])
        self.done: set[str] = set(orders["done"])
        self._only: set[str] | None = None if orders["only"] is None else set(orders["only"])
        self._testing = False
        self._pid = _getpid()
        # Standard output is the worker's from here on. What the tests print goes to standard error.
        self._events = os.dup(1)
        os.dup2(2, 1)

    def wants(self, test: str) -> bool:
        return test not in self.done and (self._only is None or test in self._only)

    def wanted(self, found: list[str]) -> set[str]:
        """Parameters may come from the code. For a case that is gone, all of its function run."""
        gone = {test.partition("[")[0] for test in (self._only or set()).difference(found)}
        standing_in = {test for test in found if "[" in test and test.partition("[")[0] in gone}
        return {test for test in found if self.wants(test)} | (standing_in - self.done)

    def relative(self, path: object) -> str:
        return os.path.relpath(str(path), self.root)

    def send(self, event: str, **fields: object) -> None:
        if _getpid() != self._pid:
            return
        line = _dumps({"event": event, **fields}, ensure_ascii=False) + "\n"
        data = line.encode("utf-8", "replace")
        while data:
            data = data[_write(self._events, data) :]

    def broken(self, scope: str, message: str, trace: str) -> None:
        self.send("broken", scope=scope, message=message[:TRACE_CHARS], trace=trace[-TRACE_CHARS:])

    def start(self, test: str) -> None:
        self.send("start", id=test)
        watcher = harness_watch.current
        if watcher:
            if not self._testing:
                watcher.note("-")
            # An earlier test may have replaced the trace function, or crashed it by recursing.
            watcher.arm()
        self._testing = True

    def result(
        self, test: str, outcome: str, message: str, trace: str, seconds: float, set_up: float
    ) -> None:
        self.send(
            "result",
            id=test,
            outcome=outcome,
            message=message[:TRACE_CHARS],
            trace=trace[-TRACE_CHARS:],
            seconds=seconds,
            set_up_seconds=set_up,
        )
