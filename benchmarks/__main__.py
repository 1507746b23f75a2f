"""Run the named benchmarks, or all, and print a Markdown table. Exits 1 if a target is missed."""

import sys
from importlib import import_module

NAMES = ["appends", "turns", "resume", "verify", "disk", "ingest", "startup", "sizes"]
NAMES += ["extraction", "reading", "search", "longevity", "host", "page"]

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {', '.join(NAMES)}")

missed = False
print("| Path | turnlog | Other | Ratio | Target |\n|---|---|---|---|---|")
for name in sys.argv[1:] or NAMES:
    for row in import_module(f"benchmarks.{name}").run():
        target = row.target + ("" if row.met else " (missed)")
        print(f"| {row.path} | {row.ours} | {row.other} | {row.ratio} | {target} |", flush=True)
        missed |= not row.met
sys.exit(missed)
