"""Loads pytest once, and then forks for each order, so that every student gets a fresh process."""

from __future__ import annotations

import gc
import marshal
import os
import shutil
import signal
import sys
import traceback
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from . import ambient
from .folders import TOP, WORK
from .guard import Guard
from .imports import Importer
from .line import Line
from .session import Session
from .survey import Survey
from .trusted import Trusted

_BOOTSTRAP = """
import sys
package = sys.modules["harness_grading"] = type(sys)("harness_grading")
package.__path__ = []
for name, code in modules:
    module = sys.modules[f"harness_grading.{name}"] = type(sys)(f"harness_grading.{name}")
    module.__package__ = "harness_grading"
    setattr(package, name, module)
    exec(code, vars(module))
module.main(channel)
"""


def _program() -> str:
    """The student's side, compiled here since its sandbox has nowhere to keep bytecode."""
    names = ("kinds", "mirror", "peer", "folders", "student")
    sources = [(name, Path(__file__).with_name(f"{name}.py")) for name in names]
    modules = [
        (name, compile(path.read_bytes(), path, "exec", optimize=2)) for name, path in sources
    ]
    return marshal.dumps((compile(_BOOTSTRAP, "<harness>", "exec"), modules)).hex()


class Referee:
    def __init__(self, line: Line, survey: Survey) -> None:
        self.line, self.survey, self.program = line, survey, _program()
        self.importer = Importer(survey)
        kind = import_module(f"{__package__}.plugin").Plugin if survey.tests else Session
        self.session: Session = kind(line, survey, self.importer)

    def serve(self) -> None:
        for name in self.survey.imports:
            if name.partition(".")[0] in self.survey.libraries:
                with suppress(Exception):
                    import_module(name)
        if self.survey.words & {"mock", "mocker"}:
            import_module("unittest.mock")
        ambient.install()
        self.importer.install()
        sys.path.insert(0, WORK)
        sys.argv = [""]
        self.session.warm_up()
        gc.freeze()
        self.fork(self.session.list_tests)
        files = _files()
        while True:
            order = self.line.order()
            self.fork(partial(self.session.run, order["listed"], {*order["wanted"]}))
            _restore(files)

    def fork(self, work: Any) -> None:
        child = os.fork()
        if child == 0:
            try:
                self.session.peer = Trusted(self.line, self.survey, self.program)
                sys.addaudithook(Guard(self.survey))
                work()
            except BaseException:
                self.line.tell("broke", traceback.format_exc())
            finally:
                os._exit(0)
        status = os.waitpid(child, 0)[1]
        crash = os.WIFSIGNALED(status) and signal.Signals(os.WTERMSIG(status)).name
        self.line.tell("done", crash or None)


def _files() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for folder, folders, names in os.walk(TOP):
        found.update(dict.fromkeys(os.path.join(folder, name) for name in folders))
        for path in (os.path.join(folder, name) for name in names):
            found[path] = os.lstat(path).st_ctime_ns
    return found


def _restore(files: dict[str, Any]) -> None:
    """Leaves nothing of one student for the next. Where that fails, the worker starts us afresh."""
    for path in sorted(set(_files()) - set(files)):
        if os.path.lexists(path):
            shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(
                path
            )
    if _files() != files:
        os._exit(0)


def main() -> None:
    line = Line()
    task = line.order()
    survey = Survey(task)
    line.tell(
        "surveyed",
        {
            "python": "{}.{}".format(*sys.version_info),
            "modules": sorted(survey.modules - survey.optional),
            "optional": sorted(survey.modules & survey.optional),
            "scripts": sorted(survey.scripts),
        },
    )
    referee = Referee(line, survey)
    referee.session.start(task["config"], referee.serve)
