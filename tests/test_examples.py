import re
import subprocess
import sys

import pytest

import turnlog
from tests.conftest import ROOT


def output(*arguments, cwd):
    return subprocess.check_output([sys.executable, "-W", "error", *arguments], text=True, cwd=cwd)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_prints_what_it_says_it_does(example, tmp_path):
    [promised] = re.findall(r'It prints:\n\n(.*?)"""', example.read_text(), re.S)
    assert output(example, cwd=tmp_path).split() == promised.split()


def test_the_readmes_programs_run(tmp_path, provider, monkeypatch, cli):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("TURNLOG_HOME", str(tmp_path / "home"))
    provider.otherwise = 200, {"choices": [{"message": {"content": "Hello"}}]}
    (tmp_path / "notes.txt").write_text("notes")
    recording, program = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert output("-c", program, cwd=tmp_path) == "True\n"
    output("-c", recording, cwd=tmp_path)
    assert cli("request", "support", 1).stdout == provider.bodies[0]


def test_every_public_name_loads_and_is_documented():
    manual = (ROOT / "docs/python.md").read_text()
    for name in turnlog.__all__:
        assert getattr(turnlog, name).__name__ == name
        assert name in manual
