"""`kill -9` at random moments of each operation."""

import os
import random
import signal
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from faults.operations import OPERATIONS, chosen
from faults.scene import Scene
from faults.trials import Trials, trials
from faults.victim import Line


def run(folder: Path, seed: int, kills: int = 1000, only: str = "") -> Iterator[str]:
    """The operations take turns. A kill that comes after the victim has ended does not count."""
    names, dice = chosen(only), random.Random(seed)
    landed, acknowledged = Counter(), Counter()
    with trials(folder, names) as stage:
        seconds = {name: _duration(stage, name) for name in names}
        while landed.total() < kills:
            name = names[landed.total() % len(names)]
            delay = dice.uniform(0, seconds[name])
            with stage.victim(name, partial(_work, name)) as victim:
                victim.go()
                victim.listen(until="began")
                time.sleep(delay)
                os.kill(victim.pid, signal.SIGKILL)
                victim.listen()
            if not victim.reports["ended"]:
                landed[name] += 1
                acknowledged[name] += any(victim.reports.values())
            label = f"killed after {delay * 1000:.1f} ms"
            yield from stage.aftermath(name, victim, label, victim.reports["problem"])
    for name in names:
        print(f"{name}: {landed[name]} kills, {acknowledged[name]} after an acknowledgement")


def _work(name: str, scene: Scene, line: Line) -> None:
    line.report("began")
    OPERATIONS[name].run(scene)
    scene.close()


def _duration(stage: Trials, name: str) -> float:
    """The longest of a few runs, so that kills reach the very end."""
    seconds = []
    for _ in range(2):
        with stage.victim(name, partial(_work, name)) as victim:
            start = time.monotonic()
            victim.finish()
            seconds.append(time.monotonic() - start)
    return max(seconds)
