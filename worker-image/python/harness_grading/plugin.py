"""Runs the tests that need pytest. It is configured once, and collects anew in each fork."""

from __future__ import annotations

import inspect
import os
import re
from pathlib import Path
from typing import Any, Callable, Iterator

import pytest
from _pytest.runner import runtestprotocol
from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

from . import imports, mirror
from .folders import TOP, WORK
from .session import Session
from .survey import words

_exit = os._exit
# These would reorder the tests, spread them over processes or cut them short.
_UNWANTED = "cacheprovider xdist xdist.looponfail pytest_cov randomly random_order timeout "
_UNWANTED += "faulthandler doctest junitxml stepwise unraisableexception threadexception pastebin"

# These cost time in every test, and only their fixtures and marks are of use here.
_ON_DEMAND = {
    "logging": words("caplog"),
    "warnings": words("filterwarnings"),
    "capture": words("capsys capsysbinary capfd capfdbinary capteesys"),
    "legacypath": words("tmpdir tmpdir_factory fspath rootdir"),
    "setuponly": set(),
    "setupplan": set(),
}

# What these measure, fake or look into is in the referee's process, and not in the student's.
_LOCAL_TOOLS = words(
    "freeze_time time_machine responses requests_mock fs tracemalloc weakref gc settrace "
    "setprofile getsizeof getrefcount time perf_counter monotonic process_time timeit "
    "get_type_hints create_autospec autospec property Enum"
)


class Plugin(Session):
    def start(self, config: str | None, serve: Callable[[], None]) -> None:
        self.serve = serve
        # The tests whose files are being loaded, and those for which that failed.
        self.loading: list[str] = []
        self.lost: set[str] = set()
        self.errors: list[str] = []
        # No conftest.py lies on the way to this folder, so none is loaded before a fork.
        nowhere = os.path.dirname(__file__)
        options = [
            "-qq",
            "--tb=native",
            f"--rootdir={WORK}",
            f"--confcutdir={WORK}",
        ]
        options += ["-c", config or os.devnull, "-o", "addopts=", f"--basetemp={TOP}/pytest"]
        options += [f"-pno:{name}" for name in _UNWANTED.split()]
        options += [
            f"-pno:{name}" for name, signs in _ON_DEMAND.items() if not signs & self.survey.words
        ]
        options += [] if "-pno:capture" in options else ["--capture=no"]
        raise SystemExit(pytest.main([*options, nowhere], plugins=[self]))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> None:
        self.pytest = session
        self.serve()

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, obj: Any) -> Any:
        # What a test file has from the student is never a test, whatever it is called.
        return [] if mirror.is_mirror(obj) or type(obj) is imports.Anything else None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Iterator[None]:
        outcome: Any = yield
        report = outcome.get_result()
        if report.skipped and not self.importer.is_listing:
            self.peer.impossible("it skipped itself")
        if not report.passed and self.error is None:
            self.error = call.excinfo.value if call.excinfo else AssertionError("it did not pass")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Iterator[None]:
        """What goes wrong while a file or folder is loaded costs the tests that are in it."""
        outer, path = self.loading, str(collector.path)
        within = (f"{path}::", f"{path}/")
        self.load([id for id in outer if f"{WORK}/{id}".startswith(within)])
        outcome: Any = yield
        error: Any = outcome.excinfo[1] if outcome.excinfo else None
        if not error and not (report := outcome.get_result()).passed:
            call = getattr(report, "call", None)
            error = call.excinfo.value if call and call.excinfo else AssertionError(report.longrepr)
        # pytest wraps the errors of an import in one of its own.
        while type(error).__name__ in ("CollectError", "ConftestImportFailure"):
            error = error.__cause__ or error.__context__ or AssertionError(*error.args)
        if self.importer.is_listing and error is not None:
            self.errors.append(f"{collector.nodeid or 'tests'}: {type(error).__name__}: {error}")
        elif error is not None or self.peer.undecided:
            self.error = error
            self.end()
            self.lost.update(self.loading)
        self.load([id for id in outer if id not in self.lost])

    def load(self, ids: list[str]) -> None:
        if ids != self.loading:
            self.loading = ids
            self.begin(ids, False)

    def collect(self, files: list[str]) -> list[Any]:
        try:
            items = (
                self.pytest.perform_collect([f"{WORK}/{file}" for file in files]) if files else []
            )
        except BaseException:
            if not (self.lost or self.errors):
                raise
            if self.importer.is_listing:
                return []
            # The other tests start again without the file that ended the session.
            _exit(0)
        return [item for item in items if _counts(item)]

    def list_tests(self) -> None:
        self.importer.is_listing = True
        # A test file may read the student's files while it is loaded.
        names = {*self.survey.scripts, *(f"{module}.py" for module in self.survey.modules)}
        placeholders = [Path(WORK, name) for name in names]
        for path in placeholders:
            path.write_text("\n")
        inspect.getsource = lambda _: ""  # type: ignore[assignment]
        tests = [_entry(item) for item in self.collect(self.survey.tests)]
        for path in placeholders:
            path.unlink()
        self.line.tell("listed", {"tests": tests, "errors": self.errors})

    def run(self, listed: list[str], wanted: set[str]) -> None:
        self.load([id for id in listed if id in wanted])
        files = {id.partition("::")[0] for id in self.loading}
        collected = self.collect([file for file in self.survey.tests if file in files])
        wanted -= self.lost
        plan = [pair for pair in _match(listed, collected) if pair[0] in wanted]
        items = [item for _, item in plan if item]
        following = dict(zip(items, items[1:]))
        for id, item in plan:
            self.begin([id], True)
            self.run_item(item, following.get(item))
        super().run(listed, wanted)

    def run_item(self, item: Any, following: Any) -> None:
        if item is None:
            self.peer.impossible("which cases it has depends on the student's code")
            return self.end()
        try:
            if "filterwarnings" in self.survey.words:
                item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            else:
                runtestprotocol(item, log=False, nextitem=following)
        except BaseException as error:
            self.error, self.peer.is_spoilt = self.error or error, True
        function = getattr(item, "function", None)
        if tools := sorted(_LOCAL_TOOLS & _names(function)):
            self.peer.doubt(f"{tools[0]} may work differently across the sandboxes")
        # gradescope-utils lets a test give part of its weight.
        score: Any = getattr(function, "__score__", None)
        weight = getattr(function, "__weight__", 0)
        has_a_share = type(score) in (int, float) and weight > 0
        self.end(share=max(0, min(1, score / weight)) if has_a_share else None)


def _names(function: Any) -> set[str]:
    """Those of its keyword arguments too, and of the wrappers around it."""
    code = getattr(function, "__code__", None)
    if code is None:
        return set()
    keywords = [it for names in code.co_consts if type(names) is tuple for it in names]
    own = {*code.co_names, *(["autospec"] if "autospec" in keywords else [])}
    inner = getattr(function, "__wrapped__", None)
    is_frozen = "freezegun" in code.co_filename
    return _names(inner) | ({"freeze_time"} if is_frozen else set()) if inner else own


def _counts(item: Any) -> bool:
    """A test that the teacher has switched off, or expects to fail, earns nothing."""
    owners = (getattr(item, "obj", None), getattr(item, "cls", None))
    flags = ("__unittest_skip__", "__unittest_expecting_failure__")
    is_off = any(getattr(owner, flag, False) for owner in owners for flag in flags)
    return not (is_off or evaluate_skip_marks(item) or evaluate_xfail_marks(item))


def _entry(item: Any) -> dict[str, Any]:
    function = getattr(item, "function", None)
    weight = getattr(function, "__weight__", 1)
    return {
        "id": item.nodeid,
        "line": (item.location[1] or 0) + 1 if item.nodeid.startswith(item.location[0]) else 1,
        "weight": weight if type(weight) in (int, float) and weight >= 0 else 1,
        "visibility": getattr(function, "__visibility__", None),
    }


def _match(listed: list[str], items: list[Any]) -> list[tuple[str, Any]]:
    """Pairs cases by their order, since their ids may be made of the student's values."""
    groups: dict[str, tuple[list[str], list[Any]]] = {}
    for id in listed:
        groups.setdefault(re.sub(r"\[.*", "", id, flags=re.DOTALL), ([], []))[0].append(id)
    for item in items:
        groups.get(item.nodeid.partition("[")[0], ([], []))[1].append(item)
    found = {
        id: own[index] if len(own) == len(ids) else None
        for ids, own in groups.values()
        for index, id in enumerate(ids)
    }
    return [(id, found[id]) for id in listed]
