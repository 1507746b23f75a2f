"""Install as a user would, outside the checkout. It needs the network, so it is for CI."""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.skipif(
    not os.environ.get("TURNLOG_TEST_INSTALL"), reason="TURNLOG_TEST_INSTALL is not set"
)

TOP_LEVEL = """
from importlib.metadata import files
tops = {file.parts[0] for file in files("turnlog")}
print(*(top for top in tops if top != ".." and "-info" not in top))
"""


def wheel_by_way_of_the_sdist(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return str(*folder.glob("*.whl"))


@pytest.mark.parametrize("source", [wheel_by_way_of_the_sdist, lambda _: f"git+{ROOT.as_uri()}"])
def test_the_demo_runs_and_only_turnlog_is_importable(source, tmp_path):
    def output(program, *words):
        return subprocess.check_output(
            [tmp_path / "env/bin" / program, *words], cwd=tmp_path, text=True
        )

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    output("pip", "install", "--quiet", "--no-compile", source(tmp_path))
    assert output("turnlog", "demo", "--home", "home").count("identical") == 2
    assert output("python", "-c", TOP_LEVEL) == "turnlog\n"
