"""Sends to the student's sandbox whatever would run the student's code: imports and programs."""

from __future__ import annotations

import builtins
import dataclasses
import doctest
import importlib.machinery as machinery
import os
import re
import runpy
import subprocess
import sys
import types
from typing import Any, Callable

from . import mirror
from .ambient import TEST_ID
from .folders import TOP, WORK
from .survey import Survey

_import, _builtins = builtins.__import__, frozenset(vars(builtins))
# These import what a test names.
_ON_BEHALF = ("unittest.mock", "pkgutil", "runpy", "_pytest.monkeypatch", "_pytest.outcomes")
_HOOKS = re.compile(
    r"_.*|pytest(_.*|mark)?|(set[uU]p|tear[dD]own)(_module|_function|Module)?|load_tests"
)


class Anything:
    """What the student's names stand for while the tests are listed."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "pytestmark":
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        # It may be a decorator.
        return args[0] if args and isinstance(args[0], types.FunctionType) else self

    def __iter__(self) -> Any:
        return iter([self])

    def __index__(self) -> int:
        return 1

    __len__ = __index__

    def __mro_entries__(self, bases: Any) -> Any:
        return (_Base,)

    __getitem__ = __enter__ = __exit__ = __call__


class _Base:
    def __init__(self, *args: Any, **keywords: Any) -> None:
        pass


for _name in mirror.ARITHMETIC | {"__neg__", "__abs__", "__lt__", "__le__", "__gt__", "__ge__"}:
    setattr(Anything, _name, lambda self, *args: self)


class Stub(types.ModuleType):
    __path__: list[str] = []

    def __getattr__(self, name: str) -> Any:
        return f"{WORK}/{self.__name__}.py" if name == "__file__" else getattr(Anything(), name)


class Importer:
    """Finds and loads the student's modules. With `is_listing`, stubs take their place."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.is_listing = False
        self.loaded: set[str] = set()
        self.fresh: Any = None
        # The error with which the last import failed.
        self.failure: BaseException | None = None
        # Names of the student's that a `*` left out because Python has them too.
        self.hidden: set[str] = set()

    @property
    def peer(self) -> Any:
        return mirror.link

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.meta_path.append(types.SimpleNamespace(find_spec=self.find_last))
        sys.path_hooks.insert(0, self.own_files_only)
        sys.path_importer_cache.clear()
        builtins.__import__ = self.import_  # type: ignore[assignment]
        self.forward_programs()
        self.forward_loaders()

    def own_files_only(self, folder: str) -> Any:
        """No module is ever found among the files that the student's code wrote."""
        if not os.path.abspath(folder).startswith(TOP):
            raise ImportError
        finder = machinery.FileFinder(folder, (machinery.SourceFileLoader, [".py"]))

        def find_spec(name: str, target: Any = None) -> Any:
            spec = finder.find_spec(name)
            within = f"{os.path.abspath(folder)}/{name.rpartition('.')[2]}"
            own = (f"{within}.py", f"{within}/")
            if not any(path.startswith(own) for path in self.survey.files):
                return None
            is_theirs = (
                spec and spec.origin and os.path.abspath(spec.origin) not in self.survey.files
            )
            return None if is_theirs else spec

        return types.SimpleNamespace(
            find_spec=find_spec, invalidate_caches=finder.invalidate_caches
        )

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        top = name.partition(".")[0]
        is_theirs = top in self.survey.modules or type(sys.modules.get(top)) in (
            mirror.Module,
            Stub,
        )
        return machinery.ModuleSpec(name, self) if is_theirs and self.is_for_a_test() else None  # type: ignore[arg-type]

    def find_last(self, name: str, path: Any = None, target: Any = None) -> Any:
        """For a name that only a running test comes up with."""
        return machinery.ModuleSpec(name, self) if not path and self.is_for_a_test() else None  # type: ignore[arg-type]

    def is_for_a_test(self) -> bool:
        frame: Any = sys._getframe(1)
        while str(frame.f_globals.get("__name__")).startswith(("importlib", "_frozen", __name__)):
            frame = frame.f_back
        file = frame.f_code.co_filename
        is_teachers = file in self.survey.files or file.startswith(("<doctest", "<string>"))
        return is_teachers or frame.f_globals.get("__name__") in _ON_BEHALF

    def create_module(self, spec: machinery.ModuleSpec) -> Any:
        if self.is_listing:
            return Stub(spec.name)
        path = tuple(folder for folder in map(os.path.abspath, sys.path) if folder.startswith(TOP))
        mock: Any = sys.modules.get("unittest.mock")
        fakes = [(name, it) for name, it in sys.modules.items() if mock and _is_mock(mock, it)]
        is_again = spec.name in self.loaded
        self.loaded.add(spec.name)
        self.fresh = self.importing("import", spec.name, is_again, path, tuple(fakes))
        if not mirror.is_mirror(self.fresh):
            raise ImportError(f"{spec.name} is no module")
        return self.fresh

    def exec_module(self, module: Any) -> None:
        if module is not self.fresh and not self.is_listing:
            self.importing("call", self.peer.ask("find", "importlib", "reload"), (module,), ())
        self.fresh = None

    def importing(self, verb: str, *args: Any) -> Any:
        try:
            return self.peer.ask(verb, *args)
        except BaseException as error:
            self.failure = error
            raise

    def import_(
        self, name: str, scope: Any = None, _: Any = None, names: Any = (), *rest: Any, **more: Any
    ) -> Any:
        """`import *` from the student brings only what the test uses and does not have."""
        if names != ("*",):
            if "fromlist" in more or "globals" in more or "locals" in more:
                return _import(name, **more)
            return _import(name, scope, _, names, *rest, **more)
        _import(name, scope, _, (), *rest) if not any(rest) else None
        module = sys.modules.get(name)
        if any(rest) or type(module) not in (mirror.Module, Stub):
            return _import(name, scope, _, names, *rest)
        words = self.survey.words - {*scope}
        # The words of the tests are not for the student's side to see.
        offered = words if self.is_listing else self.peer.names(module)
        wanted = tuple(it for it in offered if it in words and not _HOOKS.fullmatch(it))
        exports: dict[str, Any] = dict.fromkeys(wanted, Anything())
        if wanted and not self.is_listing:
            exports = dict(zip(wanted, self.peer.values(module, wanted)))
        self.hidden |= _builtins & {*exports} if not self.is_listing else set()
        for word, value in exports.items():
            # A library is the real one, whatever the student calls so.
            if type(value) is mirror.Module and self.survey.has_library(word):
                exports[word] = _import(word)
        return types.SimpleNamespace(**{it: exports[it] for it in exports if it not in _builtins})

    def forward_programs(self) -> None:
        def forwarded(module: str, name: str) -> Callable[..., Any]:
            def call(*args: Any, **keywords: Any) -> Any:
                if self.is_listing:
                    return Anything()
                if module == "subprocess" and keywords.get("env"):
                    keywords["env"] = {k: v for k, v in keywords["env"].items() if k != TEST_ID}
                return self.peer.ask("find", module, name)(*args, **keywords)

            return call

        def on_mirrors(module: Any, name: str) -> None:
            own, theirs = getattr(module, name), forwarded(module.__name__, name)

            def either(*args: Any, **more: Any) -> Any:
                return (theirs if args and mirror.is_mirror(args[0]) else own)(*args, **more)

            setattr(module, name, either)

        popen = forwarded("subprocess", "Popen")
        body = {"__new__": lambda _, *args, **more: popen(*args, **more)}
        subprocess.Popen = type("Popen", (subprocess.Popen,), body)  # type: ignore[misc,assignment]
        os.system, os.popen = forwarded("os", "system"), forwarded("os", "popen")
        for name in ("asdict", "astuple", "replace", "fields"):
            on_mirrors(dataclasses, name)
        on_mirrors(doctest, "testmod")

    def forward_loaders(self) -> None:
        def runner(name: str, is_ours: Callable[[Any], bool]) -> Callable[..., Any]:
            own = getattr(runpy, name)

            def run(target: Any, *args: Any, **keywords: Any) -> Any:
                if is_ours(target):
                    return own(target, *args, **keywords)
                if self.is_listing:
                    return Anything()
                return self.importing("run", name, (str(target), *args), tuple(keywords.items()))

            return run

        runpy.run_path = runner("run_path", lambda path: os.path.abspath(path) in self.survey.files)
        runpy.run_module = runner("run_module", self.survey.has_library)
        execute = machinery.SourceFileLoader.exec_module

        def exec_module(loader: Any, module: Any) -> None:
            path = os.path.abspath(loader.path)
            if not path.startswith(f"{TOP}/") or path in self.survey.files:
                return execute(loader, module)
            if not self.is_listing:
                theirs = self.importing("load", module.__name__, path)
                self.peer.objects[-id(module)] = module
                self.peer.ids[id(module)] = self.peer.ids[id(theirs)]
            module.__class__ = Stub if self.is_listing else mirror.Module

        machinery.SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign,assignment]


def _is_mock(mock: Any, value: Any) -> bool:
    return issubclass(type(value), mock.NonCallableMock)
