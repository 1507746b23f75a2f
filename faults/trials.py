"""Run operations in forks of this process, each on a new copy of one home, and check afterwards."""

import gc
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from faults import model
from faults.operations import OPERATIONS, Promised
from faults.scene import Scene
from faults.victim import Line, Victim


class Trials:
    def __init__(self, folder: Path, url: str) -> None:
        self.folder, self._template, self._url = folder / "trial", folder / "template", url
        self._failures = 0

    def warm_up(self, names: list[str]) -> None:
        """Build the home, and run each operation here, so that no fork has anything to import."""
        scene = Scene(self._template, self._url, lambda *_: None)
        scene.build()
        scene.close()
        for name in names:
            self._reset(name)
            OPERATIONS[name].run(scene := Scene(self.folder, self._url, lambda *_: None))
            scene.close()
            self._check(name, defaultdict(list))
        gc.freeze()

    def victim(self, name: str, work: Callable[[Scene, Line], object]) -> Victim:
        self._reset(name)
        return Victim(lambda line: work(Scene(self.folder, self._url, line.report), line))

    def aftermath(
        self, name: str, victim: Victim, label: str, problems: list[str]
    ) -> Iterator[str]:
        """Check the home in a new process. The files of a trial that had a problem are kept."""
        with Victim(lambda _: self._check(name, victim.reports)) as checker:
            problems = [*problems, *checker.finish()]
        if problems:
            self._failures += 1
            kept = self.folder.rename(self.folder.with_name(f"failure-{self._failures}"))
            yield from (f"{name}, {label} ({kept.name}): {problem}" for problem in problems)

    def _check(self, name: str, promised: Promised) -> None:
        scene, operation = Scene(self.folder, self._url, lambda *_: None), OPERATIONS[name]
        scene.check_events(promised["append"])
        scene.verify()
        operation.check(scene, promised)
        scene.talk(operation.session, "The next message.")
        scene.verify()
        scene.close()

    def _reset(self, name: str) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(self._template, self.folder, ignore=shutil.ignore_patterns("origin"))
        OPERATIONS[name].prepare(Scene(self.folder, self._url, lambda *_: None))


@contextmanager
def trials(folder: Path, names: list[str]) -> Iterator[Trials]:
    with model.provider() as provider:
        (made := Trials(folder, provider.url)).warm_up(names)
        yield made
