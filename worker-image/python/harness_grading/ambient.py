"""Carries over what a test changes around the student's code: patches, variables and seeds."""

from __future__ import annotations

import builtins
import os
import random
import sys
import time
import types
from typing import TYPE_CHECKING, Any, Callable

from . import mirror

if TYPE_CHECKING:
    from .trusted import Trusted

# The id of a test holds its parameters.
TEST_ID = "PYTEST_CURRENT_TEST"
_ABSENT = object()
_getcwd, _depth, _dice = os.getcwd, sys.getrecursionlimit, random._inst
_environment: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]
# Streams are handled by themselves, and the rest cannot be replaced under a running program.
_NOT_CARRIED = {"stdin", "stdout", "stderr", "argv", "path", "modules", "environ"}
# Tests also replace these by plain assignment.
_USUAL = {
    builtins: "input print open",
    time: "time sleep monotonic perf_counter",
    random: "random randint randrange choice shuffle sample uniform",
}
_MOST_WORDS = 2_000_000


class Ambient:
    def __init__(self, peer: Trusted) -> None:
        self.peer = peer
        # By module and dotted name: its namespace, its first value, and the last one that crossed.
        self.watched: dict[tuple[str, str], list[Any]] = {}
        for module, names in _USUAL.items():
            for name in names.split():
                self.watch(module, name)
        self.environment = dict(_environment)
        self.last = self.settings()
        self.dice: Any = None
        self.is_numpy_seeded = False

    def settings(self) -> dict[str, Any]:
        return {"cwd": _getcwd(), "depth": _depth(), "argv": tuple(sys.argv)}

    def watch(self, target: Any, name: str) -> None:
        if mirror.is_mirror(target) or not isinstance(target, (type, types.ModuleType)):
            return
        is_a_class = isinstance(target, type)
        module = target.__module__ if is_a_class else target.__name__
        is_ours = self.peer.survey.is_secret(str(getattr(sys.modules.get(module), "__file__", "")))
        if not is_ours and not (module in ("sys", "os") and name in _NOT_CARRIED):
            path = f"{target.__qualname__}.{name}" if is_a_class else name
            first = vars(target).get(name, _ABSENT)
            self.watched.setdefault((module, path), [vars(target), name, first, first])

    def news(self) -> dict[str, Any]:
        settings, before = self.settings(), self.last
        self.last = settings
        news = {name: value for name, value in settings.items() if value != before[name]}
        patches = []
        for key, watch in self.watched.items():
            namespace, name, first, last = watch
            watch[3] = now = namespace.get(name, _ABSENT)
            if now is not last:
                patches.append(key if now is first or now is _ABSENT else (*key, now))
        if patches:
            news["patches"] = tuple(patches)
        if _environment != self.environment:
            names = {
                os.fsdecode(name) for name, _ in _environment.items() ^ self.environment.items()
            }
            self.environment = dict(_environment)
            news["environment"] = tuple((name, os.getenv(name)) for name in names - {TEST_ID})
        if self.dice is not None and self.dice != _dice.getstate():
            news["dice"] = self.dice = _dice.getstate()
        if self.is_numpy_seeded:
            self.is_numpy_seeded = False
            news["numpy"] = sys.modules["numpy"].random.get_state()
        return news

    def hear(self, news: dict[str, Any]) -> None:
        """The student's code moves the generator on, but cannot choose its state."""
        if self.dice is not None and "drawn" in news:
            _dice.getrandbits(32 * max(1, min(int(news["drawn"]), _MOST_WORDS)))
            self.dice = _dice.getstate()


def _ambient() -> Ambient:
    return mirror.link.ambient  # type: ignore[attr-defined,no-any-return]


def _before(owner: Any, name: str, note: Callable[..., object]) -> None:
    """Has `note` called with the arguments of each call, before the call itself."""
    original = getattr(owner, name)

    def noted(*args: Any, **keywords: Any) -> Any:
        note(*args)
        return original(*args, **keywords)

    setattr(owner, name, noted)


def install() -> None:
    """For the libraries that are loaded."""
    monkeypatch: Any = sys.modules.get("_pytest.monkeypatch")

    def set_by_monkeypatch(_: Any, target: Any, name: Any = None, *value: Any) -> None:
        if isinstance(target, str):
            name, target = monkeypatch.derive_importpath(target, False)
        _ambient().watch(target, name)

    if monkeypatch:
        _before(monkeypatch.MonkeyPatch, "setattr", set_by_monkeypatch)
    for name in ("seed", "setstate"):
        _before(random, name, lambda *_: setattr(_ambient(), "dice", ()))
    if mock := sys.modules.get("unittest.mock"):
        _before(mock._patch, "get_original", lambda it: _ambient().watch(it.getter(), it.attribute))
    if numpy := sys.modules.get("numpy"):
        _before(numpy.random, "seed", lambda *_: setattr(_ambient(), "is_numpy_seeded", True))
