"""Runs the tests for one student, or lists them, in a process that is forked for the purpose."""

from __future__ import annotations

import doctest
import importlib.util
import io
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Callable

from . import imports, mirror
from .folders import WORK
from .line import Line
from .survey import Survey
from .trusted import Trusted, Undecidable
from .verdicts import verdict

_exit = os._exit


class Session:
    """It runs only doctests, and so needs no pytest."""

    def __init__(self, line: Line, survey: Survey, importer: imports.Importer) -> None:
        self.line, self.survey, self.importer = line, survey, importer
        self.error: BaseException | None = None
        self.peer: Trusted

    def start(self, config: str | None, serve: Callable[[], None]) -> None:
        serve()

    def warm_up(self) -> None:
        """Does once what each fork would otherwise load or compile for itself."""
        example = doctest.DocTestParser().get_doctest(">>> 1\n2\n", {}, "", "", 0)
        _Runner(verbose=False).run(example, out=lambda _: None)

    def begin(self, ids: list[str], is_a_test: bool) -> None:
        self.line.tell("begin", {"ids": ids, "is_a_test": is_a_test})
        self.peer.begin()
        self.error = self.importer.failure = None

    def end(self, text: str = "", **more: Any) -> None:
        found = verdict(self.peer, self.importer, self.error, text)
        for key in {"message", "hint"} & {*found}:
            found[key] = found[key][:5000].encode(errors="replace").decode()
        self.line.tell("verdict", {**found, **more, "hidden": sorted(self.importer.hidden)})
        # What the code has learnt from a test that it lost must not help it with the next.
        has_learnt = self.peer.rules.has_handed_over and found["outcome"] != "passed"
        if self.peer.is_spoilt or has_learnt:
            _exit(0)

    def list_tests(self) -> None:
        self.line.tell("listed", {"tests": [], "errors": []})

    def run(self, listed: list[str], wanted: set[str]) -> None:
        for file in self.survey.doctests:
            if file in wanted:
                self.begin([file], True)
                self.end(self.run_doctest(file))

    def run_doctest(self, file: str) -> str:
        path, report = f"{WORK}/{file}", io.StringIO()
        runner = _Runner(verbose=False, optionflags=doctest.REPORT_ONLY_FIRST_FAILURE)
        try:
            if file.endswith(".py"):
                spec: Any = importlib.util.spec_from_file_location(Path(file).stem, path)
                module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(module)
                ours = {name: it for name, it in vars(module).items() if not mirror.is_mirror(it)}
                shell = type(sys)(spec.name)
                vars(shell).update(ours)
                tests = doctest.DocTestFinder().find(shell, globs=vars(module))
            else:
                text, scope = Path(path).read_text("utf-8"), {"__name__": "__main__"}
                tests = [doctest.DocTestParser().get_doctest(text, scope, file, path, 0)]
            with redirect_stdout(report):
                for test in tests:
                    runner.run(test, out=report.write)
        except BaseException as error:
            self.error = error
        if not isinstance(runner.error, Undecidable):
            self.error = self.error or runner.error
        return (
            report.getvalue().partition("Failed example:\n")[2].strip() if runner.failures else ""
        )


class _Runner(doctest.DocTestRunner):
    error: BaseException | None = None

    def report_unexpected_exception(self, out: Any, test: Any, example: Any, info: Any) -> None:
        self.error = info[1]
        out(f"Failed example:\n{example.source}raised {info[0].__name__}\n")
