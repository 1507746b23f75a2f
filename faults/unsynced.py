"""What a power loss could undo, worked out from system calls.

It assumes only what POSIX promises: a file's bytes last once the file is synced, and a name's
coming or going lasts once its folder is.
"""

from collections.abc import Iterable
from pathlib import Path

from faults import strace
from faults.strace import Call


class Unsynced:
    def __init__(self, existing: Iterable[Path]) -> None:
        self._existing = set(existing)
        self.written: set[Path] = set()
        """Whether synced or not."""
        self.contents: set[Path] = set()
        self.names: set[Path] = set()
        self.removals: set[Path] = set()

    def apply(self, call: Call) -> None:
        if call.name not in strace.CHANGES or call.result.startswith("-1"):
            return
        first, last = call.paths[0], call.paths[-1]
        if call.name in strace.WRITES:
            if last in self._existing:  # Or it has no name, and nothing can need it.
                self.contents.add(last)
                self.written.add(last)
        elif call.name in strace.SYNCS:
            self.contents.discard(last)
            for paths in (self.names, self.removals):
                paths -= {path for path in paths if path.parent == last}
        elif call.name in strace.REMOVALS:
            self._remove(last)
        elif call.name in strace.OPENS:
            if "O_CREAT" in call.arguments and last not in self._existing:
                self._add(last)
        else:
            self._add(last)
            self.contents |= _moved(self.contents, first, last)
            if call.name in strace.RENAMES:
                self._existing |= _moved(self._existing, first, last)
                self.names |= _moved(self.names, first, last)
                self._remove(first)

    def _add(self, path: Path) -> None:
        self._existing.add(path)
        self.names.add(path)

    def _remove(self, gone: Path) -> None:
        """Once a folder's removal lasts, so does that of all that it held."""
        for paths in (self._existing, self.contents, self.names, self.removals):
            paths -= {path for path in paths if path.is_relative_to(gone)}
        self.removals.add(gone)


def _moved(paths: set[Path], old: Path, new: Path) -> set[Path]:
    return {new / path.relative_to(old) for path in paths if path.is_relative_to(old)}
