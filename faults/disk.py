"""A full disk from each write on, and a single failure of each write, sync or removal."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from faults import strace
from faults.operations import OPERATIONS, chosen
from faults.scene import Scene
from faults.strace import Call
from faults.trials import Trials, trials
from faults.victim import Line, Victim

TAKE_SPACE = (strace.WRITES | strace.MAKES | strace.RENAMES) - {"ftruncate"}


def run(folder: Path, seed: int, sample: int = 0, only: str = "") -> Iterator[str]:
    """With `sample`, it tries only that many faults of each operation."""
    names, dice = chosen(only), random.Random(seed)
    with trials(folder, names) as stage:
        for name in names:
            _, calls, _ = _trial(stage, name, [])
            faults, outcomes = [*_faults(calls, stage.folder)], Counter()
            for fault in dice.sample(faults, min(sample, len(faults))) if sample else faults:
                victim, calls, problems = _trial(stage, name, fault)
                failed = [call for call in calls if call.injected]
                if not failed or not all(_changes(call, stage.folder) for call in failed):
                    outcomes["missed"] += 1
                    continue
                outcomes[next(iter(victim.reports["refused"]), "got through")] += 1
                label = f"{fault[0]} at {failed[0].paths[-1].relative_to(stage.folder)}"
                yield from stage.aftermath(name, victim, label, problems)
            print(
                f"{name}: {outcomes.total()} faults: {dict(sorted(outcomes.items()))}", flush=True
            )
            if outcomes["missed"] == outcomes.total():
                yield f"{name}: no fault hit a file"


def _trial(stage: Trials, name: str, fault: list[str]) -> tuple[Victim, list[Call], list[str]]:
    with stage.victim(name, partial(_work, name)) as victim:
        with strace.traced(victim.pid, stage.folder / "trace", *fault) as calls:
            victim.go()
            victim.listen()
        return victim, calls, victim.finish()


def _work(name: str, scene: Scene, line: Line) -> None:
    line.attempt(lambda: OPERATIONS[name].run(scene))
    line.pause()  # The disk is well again, and the store that saw it fail must go on.
    scene.talk("s", "A later message.")
    scene.close()


def _faults(calls: list[Call], folder: Path) -> Iterator[list[str]]:
    """Each is strace's injections. It counts each kind of call by itself, in each thread."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for call in calls:
        before = counts[call.thread]
        if _changes(call, folder):
            when = before[call.name] + 1
            yield [f"{call.name}:error=EIO:when={when}"]
            if call.name in TAKE_SPACE | strace.OPENS:
                # Most opens only read, so a full disk fails just the one.
                first = f"{call.name}:error=ENOSPC:when={when}{'+' * (call.name in TAKE_SPACE)}"
                others = sorted(TAKE_SPACE - {call.name})
                yield [first, *(f"?{n}:error=ENOSPC:when={before[n] + 1}+" for n in others)]
        before[call.name] += 1


def _changes(call: Call, folder: Path) -> bool:
    reads = call.name in strace.OPENS and "O_CREAT" not in call.arguments
    return call.name in strace.CHANGES and not reads and call.paths[-1].is_relative_to(folder)
