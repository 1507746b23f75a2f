"""Run the named benchmarks, or all, and print table rows. Exits 1 if a target is missed.

A run of all of them also draws docs/benchmarks.png.
"""

import subprocess
import sys
from importlib import import_module

NAMES = ["appends", "turns", "resume", "verify", "disk", "ingest", "startup", "graphs", "untuned"]
NAMES += ["items", "recording", "sizes", "longevity", "extraction", "reading", "search", "host"]
NAMES += ["page", "checkpoints", "bundles", "auditing", "erasure", "cluster", "takeover"]


def run_one(name: str) -> bool:
    met = True
    for row in import_module(f"benchmarks.{name}").run():
        print(f"| {' | '.join(row)} |", flush=True)
        met &= getattr(row, "met", True)
    return met


def run_several(names: list[str]) -> bool:
    """A process each, so that none inherits another's heap."""
    lines, met = [], True
    for name in names:
        done = subprocess.run([sys.executable, "-m", "benchmarks", name], stdout=subprocess.PIPE)
        print(rows := done.stdout.decode(), end="", flush=True)
        lines, met = lines + rows.splitlines(), met and not done.returncode
    if names == NAMES:
        import_module("benchmarks.chart").draw(lines)
    return met


if unknown := set(wanted := sys.argv[1:] or NAMES) - set(NAMES):
    sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {', '.join(NAMES)}")
sys.exit(not (run_one(*wanted) if len(wanted) == 1 else run_several(wanted)))
