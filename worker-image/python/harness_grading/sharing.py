"""Which of the referee's files the student's code gets to see, and which it may write."""

from __future__ import annotations

import re
from os import getcwd, lstat
from os.path import basename, dirname, isfile, join, lexists, normpath
from pathlib import PurePath
from typing import Any

from .folders import TOP, WORK, Folders, read
from .survey import Survey

_TELLING = re.compile("expect|want|answer|solution|golden|correct|reference", re.IGNORECASE)
# pytest would load these, or let them decide what a test is called.
_RESERVED = re.compile(r"/(conftest\.py|__pycache__)(/|$)|^/tmp/work/(tests(/|$)|__init__\.py)")
_TESTS = f"{WORK}/tests"


class Sharing:
    """A file crosses once a test has named it, or a file beside it, to the student's code."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.folders = Folders(self.is_shared)
        self.withheld = (_TESTS, f"{WORK}/conftest.py")
        self.named: set[str] = set()
        self.opened = {WORK}
        # A test may pass on a path that the student's code made up.
        self.suggested: set[str] = set()
        self.private = {basename(path) for path in survey.files - survey.support}

    def is_shared(self, path: str, is_folder: bool) -> bool:
        if path in self.named:
            return True
        if path in self.folders.seen:
            # Our answer must not go back under a name that the student's code has taken.
            return is_folder or not _TELLING.search(basename(path)) or self.is_theirs(path)
        if path in self.survey.files or path == _TESTS or path.startswith(f"{_TESTS}/"):
            return False
        is_open = any(path.startswith(f"{folder}/") for folder in self.opened)
        return is_open and (is_folder or not _TELLING.search(basename(path)))

    def is_theirs(self, path: str) -> bool:
        return hash((read(path), lstat(path).st_mode)) == self.folders.seen[path][1]

    def notice(self, values: Any) -> str | None:
        trouble = None
        for value in values:
            is_a_path = issubclass(type(value), PurePath) or type(value).__name__ == "LocalPath"
            if is_a_path or (type(value) is str and 0 < len(value) < 1000 and "\n" not in value):
                for word in {str(value), *str(value).split()[:20]}:
                    if "/" in word or word in self.private or _TELLING.search(word):
                        trouble = self.name(normpath(join(getcwd(), word))) or trouble
        return trouble

    def name(self, path: str) -> str | None:
        if not path.startswith(f"{TOP}/") or basename(path) in self.suggested:
            return None
        if self.survey.is_secret(path):
            return f"it hands over {path[len(WORK) + 1 :]}, which the student's code may not read"
        if path.startswith(f"{_TESTS}/"):
            inside = [file for file in self.survey.files if file.startswith(f"{path}/")]
            for file in inside:
                if not self.survey.is_secret(file) and not _TELLING.search(basename(file)):
                    self.name(file)
        elif not path.startswith(WORK):
            is_alone = dirname(path) == TOP or (lexists(path) and not isfile(path))
            self.opened.add(path if is_alone else dirname(path))
        while path != TOP:
            self.named.add(path)
            path = dirname(path)
        return None

    def points_at_ours(self, values: list[Any]) -> bool:
        """A test that opened such a path would read its own answer, or pass it on."""
        for value in values:
            if type(value) is str and len(value) < 1000 and "\0" not in value:
                name = basename(normpath(value))
                if name in self.private or _TELLING.search(name):
                    path = normpath(join(getcwd(), value))
                    is_telling = path.startswith(_TESTS) or _TELLING.search(name)
                    if is_telling and isfile(path) and not self.is_shared(path, False):
                        self.suggested.add(name)
                        return path.startswith(TOP)
        return False

    def news(self) -> dict[str, Any]:
        if not self.survey.has_files:
            return {}
        self.name(getcwd())
        self.named.add(WORK)
        changes = self.folders.changes()
        return {"files": changes} if changes else {}

    def hear(self, news: dict[str, Any]) -> str | None:
        trouble = None
        if "left_out" in news or self.folders.left_out:
            trouble = "a file was too large to cross between the sandboxes"
        for path, mode, content in news.get("files", ()) if self.survey.has_files else ():
            if type(path) is not str or path != normpath(path) or not path.startswith(f"{TOP}/"):
                raise ValueError("not a path in the scratch folder")
            if path in self.survey.files:
                if content != read(path):
                    trouble = f"the student's code changed the assignment's {basename(path)}"
            elif not _RESERVED.search(path) and self.may_replace(path, content):
                self.folders.apply(path, int(mode), content)
        return trouble

    def may_replace(self, path: str, content: Any) -> bool:
        """A file that a test wrote and did not share is the test's alone."""
        return content is None or path in self.folders.seen or not lexists(path)
