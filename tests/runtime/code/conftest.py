"""The code tool runs in the real sandbox."""

import json
import textwrap

import pytest

from turnlog import Tool, ToolCall, ToolContext
from turnlog.runtime import code as tool
from turnlog.runtime.sandbox import sandbox_problem

ATTEMPT = """
import os
def attempt(action, *arguments):
    try:
        action(*arguments)
        print("done")
    except OSError as error:
        print(error.strerror)
"""


@pytest.fixture
def run(session):
    if problem := sandbox_problem():
        pytest.skip(problem)

    async def run(source, **context):
        call = ToolCall("c", "code", json.dumps({"source": textwrap.dedent(source)}))
        return await Tool(tool.code).run(call, ToolContext(session, **context))

    return run


@pytest.fixture
def printed(run):
    async def printed(source, **context):
        result = await run(ATTEMPT + textwrap.dedent(source), **context)
        return result.blocks[0].text.splitlines()

    return printed


@pytest.fixture
def limit(monkeypatch):
    return lambda **limits: monkeypatch.setattr(tool, "LIMITS", tool.LIMITS._replace(**limits))


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/lock").touch()
    return tmp_path / "project"


@pytest.fixture
def give(session):
    def give(files):
        session.say("Here.", [session.attach(content, name) for name, content in files.items()])
        return list(session.files())

    return give
