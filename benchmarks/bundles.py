"""Export and import, against a plain loop that hashes, writes and syncs the bundle's bytes.

One session has a 2 GiB attachment. The other has 100,000 events and no file: each event is
unpacked and checked, so its rows have no target. Each import is into a new home, and includes
every check of `verify --bundle`. The system's file cache is warm.
"""

import shutil

from benchmarks.copying import Sampler, large_file
from benchmarks.harness import Row, duration, medians, megabytes, scratch, within
from benchmarks.stores import fill
from turnlog import Store

EVENTS = 100_000
WORKS = {"export": "Export", "import_bundle": "Import"}


def measure(folder, sampler):
    """Seconds for each of the `WORKS` on the session `s0` in `folder/home`, then for the loop."""

    def export():
        bundle.unlink(missing_ok=True)
        return sampler.seconds(folder / "home", "export", "s0", bundle)

    def into_new_home(work):
        seconds = sampler.seconds(folder / "new", work, bundle)
        shutil.rmtree(folder / "new")
        return seconds

    bundle = folder / "s0.turnlog"
    return medians(
        3, export, lambda: into_new_home("import_bundle"), lambda: into_new_home("plain")
    )


def attachment():
    with scratch() as folder:
        with Store(folder / "home") as store:
            store.session("s0").say("Keep this.", [source := large_file(folder)])
        source.unlink()
        *times, plain = measure(folder, sampler := Sampler())
    for (work, name), seconds in zip(WORKS.items(), times, strict=True):
        yield within(f"{name} with a 2 GiB attachment", seconds, plain, 2)
        yield sampler.memory_row(work)


def events():
    with scratch() as folder:
        with Store(folder / "home") as store:
            fill(store, 1, EVENTS)
            store.checkpoint()
        *times, plain = measure(folder, sampler := Sampler())
    for (work, name), seconds in zip(WORKS.items(), times, strict=True):
        ratio = f"{seconds / plain:.1f}"
        yield Row(f"{name} of {EVENTS:,} events", duration(seconds), duration(plain), ratio)
        yield Row("Its extra memory", megabytes(sampler.memory[work]))


def run():
    yield from attachment()
    yield from events()
