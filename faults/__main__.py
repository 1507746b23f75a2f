"""Run one fault command. It prints what it did and each problem, and exits 1 if there was any."""

import argparse
import inspect
import os
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

NAMES = ["kill", "disk", "syncs", "soak"]

parser = argparse.ArgumentParser("scripts/faults", description=__doc__)
commands = parser.add_subparsers(required=True)
for name in NAMES:
    module = import_module(f"faults.{name}")
    command = commands.add_parser(name, help=module.__doc__, description=module.run.__doc__)
    command.set_defaults(run=module.run)
    command.add_argument("--seed", type=int, default=0)
    for option in list(inspect.signature(module.run).parameters.values())[2:]:
        command.add_argument(f"--{option.name}", type=option.annotation, default=option.default)
options = vars(parser.parse_args())

for name in list(os.environ):  # Neither the developer's keys nor their database.
    if name.startswith(("OPENAI_", "ANTHROPIC_", "TURNLOG_")):
        del os.environ[name]
folder = Path(tempfile.mkdtemp(prefix="turnlog-faults-")).resolve()
os.environ["XDG_CONFIG_HOME"] = str(folder / "config")

problems = 0
for problem in options.pop("run")(folder, **options):
    print(f"PROBLEM: {problem}", flush=True)
    problems += 1
if problems:
    sys.exit(f"Problems: {problems}. The files are in {folder}")
shutil.rmtree(folder)
print("No problems.")
