"""Run the named benchmarks, or all, and print table rows. Exits 1 if a target is missed."""

import subprocess
import sys
from importlib import import_module

NAMES = ["appends", "turns", "resume", "verify", "disk", "ingest", "startup", "sizes"]
NAMES += ["items", "recording"]
NAMES += ["extraction", "reading", "search", "longevity", "host", "page"]
NAMES += ["checkpoints", "bundles", "auditing", "erasure"]

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {', '.join(NAMES)}")

if len(names := sys.argv[1:] or NAMES) > 1:
    # A process each, so that none inherits another's heap.
    sys.exit(max([subprocess.call([sys.executable, "-m", "benchmarks", name]) for name in names]))

missed = False
for row in import_module(f"benchmarks.{names[0]}").run():
    target = row.target + ("" if row.met else " (missed)")
    print(f"| {row.path} | {row.ours} | {row.other} | {row.ratio} | {target} |", flush=True)
    missed |= not row.met
sys.exit(missed)
