"""From a trace of system calls: each file and its folder are synced before we acknowledge."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from faults import strace
from faults.operations import OPERATIONS, chosen
from faults.scene import Scene
from faults.strace import Call
from faults.trials import trials
from faults.unsynced import Unsynced
from faults.victim import Line

EMPTY = r"locks(/.*)?|checkpoints/lock|.*\.lock|log\.sqlite3.*-shm"
"""Files that hold nothing of any session."""
DERIVED = r"(index|index\.new|search|checkpoints/tree|attachments/v1/(files|staging))(/.*)?"
"""Files that may be lost. After an erasure, even these must not come back."""

_ACKNOWLEDGEMENT = re.compile(r'>, "(?:\[\\"(?!paused|ended)([a-z ]+)\\"|(POST) )')


def run(folder: Path, seed: int, only: str = "") -> Iterator[str]:
    """A request that leaves for the provider counts as an acknowledgement too."""
    names = chosen(only)
    with trials(folder, names) as stage:
        for name in names:
            with stage.victim(name, partial(_work, name)) as victim:
                existing = [*stage.folder.rglob("*")]
                with strace.traced(victim.pid, stage.folder / "trace") as calls:
                    victim.go()
                    victim.listen()
                problems = victim.finish()
            kinds = Counter(filter(None, map(_acknowledged, calls)))
            syncs = sum(call.name in strace.SYNCS for call in calls)
            print(f"{name}: {syncs} syncs, acknowledged {dict(kinds)}")
            problems += dict.fromkeys(too_early(calls, stage.folder, existing))
            problems += [] if kinds else ["the trace has no acknowledgement"]
            yield from stage.aftermath(name, victim, "traced", problems)


def too_early(calls: Iterable[Call], folder: Path, existing: Iterable[Path]) -> Iterator[str]:
    """`folder` holds homes, and files such as bundles."""
    unsynced = Unsynced(existing)

    def matter(paths: set[Path], exempt: str) -> list[str]:
        names = sorted(str(p.relative_to(folder)) for p in paths if p.is_relative_to(folder))
        return [name for name in names if not re.fullmatch(f"[^/]+/({exempt})", name)]

    for call in calls:
        if call.name in strace.RENAMES and call.paths[0] in unsynced.contents:
            for name in matter({call.paths[-1]}, DERIVED):
                yield f"{name} got its name before its bytes were synced"
        unsynced.apply(call)
        if kind := _acknowledged(call):
            idle_journals = {p for p in unsynced.names - unsynced.written if p.match("*-wal")}
            for what, names in {
                "bytes": matter(unsynced.contents, f"{EMPTY}|{DERIVED}"),
                "name": matter(unsynced.names - idle_journals, f"{EMPTY}|{DERIVED}"),
                "removal": matter(unsynced.removals, EMPTY) if kind == "erase" else [],
            }.items():
                yield from (f"{kind} came before a sync of the {what} of {name}" for name in names)


def _acknowledged(call: Call) -> str | None:
    found = call.name == "sendto" and _ACKNOWLEDGEMENT.search(call.arguments)
    return found[1] or "request" if found else None


def _work(name: str, scene: Scene, line: Line) -> None:
    OPERATIONS[name].run(scene)
    line.pause()  # strace can hang if it lets go of a process that is exiting.
