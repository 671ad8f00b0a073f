"""Keeps files the same on both sides, for tests that hand over a path or read what was written."""

from __future__ import annotations

from os import O_CREAT, O_NOFOLLOW, O_TRUNC, O_WRONLY, chmod, mkdir, rmdir, scandir, unlink
from os import open as open_file
from time import time_ns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

TOP = "/tmp"
WORK = "/tmp/work"
MOST_BYTES = 16 << 20
# A file's time may not move on between two writes that are closer than this.
_TICK = 20_000_000
_open = open


class Folders:
    def __init__(self, is_shared: Callable[[str, bool], bool]) -> None:
        self.is_shared = is_shared
        # By path: what identifies a file's state, and the hash of its bytes. A folder has neither.
        self.seen: dict[str, tuple[Any, int]] = {}
        self.left_out: list[str] = []

    def listing(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        folders = [TOP]
        for folder in folders:
            try:
                with scandir(folder) as entries:
                    for entry in entries:
                        is_folder = entry.is_dir(follow_symlinks=False)
                        if entry.name == "__pycache__" or not self.is_shared(entry.path, is_folder):
                            continue
                        if is_folder:
                            found[entry.path] = None
                            folders.append(entry.path)
                        elif entry.is_file(follow_symlinks=False):
                            stat = entry.stat()
                            found[entry.path] = (stat.st_mtime_ns, stat.st_size, stat.st_mode)
            except OSError:
                continue
        return found

    def changes(self) -> tuple[Any, ...]:
        """Each is a path, a mode, and the bytes: None for a folder, and False once it is gone."""
        now, listing = time_ns(), self.listing()
        gone = sorted(set(self.seen) - set(listing), reverse=True)
        changes: list[Any] = [(path, 0, False) for path in gone]
        for path in gone:
            del self.seen[path]
        for path, state in listing.items():
            before = self.seen.get(path)
            if before and before[0] == state:
                continue
            if state and state[1] > MOST_BYTES:
                self.left_out.append(path)
                self.seen[path] = (state, 0)
                continue
            try:
                content = read(path) if state else None
            except OSError:
                continue
            digest = hash((content, state and state[2]))
            self.seen[path] = (state if not state or now - state[0] > _TICK else (), digest)
            if not before or before[1] != digest:
                changes.append((path, state[2] if state else 0, content))
        return tuple(changes)

    def apply(self, path: str, mode: int, content: Any) -> None:
        try:
            if content is False:
                state = self.seen.pop(path, None)
                (rmdir if state and state[0] is None else unlink)(path)
            elif content is None:
                self.seen[path] = (None, 0)
                mkdir(path)
            else:
                file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW)
                with _open(file, "wb") as stream:
                    stream.write(content)
                chmod(path, mode & 0o777)
                self.seen[path] = ((), hash((content, mode)))
        except OSError:
            pass


def read(path: str) -> bytes:
    with _open(path, "rb") as stream:
        return stream.read()
