"""The tools that ship with turnlog, and which reader of files each one is."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, Literal

from msgspec.structs import replace

from turnlog.errors import InvalidArgumentError
from turnlog.runtime.code import code
from turnlog.runtime.read import read
from turnlog.runtime.sandbox import sandbox_problem
from turnlog.runtime.search import search
from turnlog.runtime.subagent import subagent
from turnlog.runtime.tools import Tool
from turnlog.sessions.events import ToolSpec

DEFAULT_TOOLS: tuple[Callable[..., Any], ...] = (read, code, search)
BUILT_IN = {tool.__name__: tool for tool in (*DEFAULT_TOOLS, subagent)}

_READERS: dict[Callable[..., Any], Literal["handle", "code", "search"]]
_READERS = {read: "handle", code: "code", search: "search"}


class NoSandboxWarning(UserWarning):
    """The code tool was left out, because it never runs unconfined."""


def as_of_today(spec: ToolSpec) -> ToolSpec:
    """A recorded definition, with this release's words and schema if the tool is one of ours."""
    function = BUILT_IN.get(spec.name)
    if function is None or spec.reader != _READERS.get(function):
        return spec
    today = Tool(function).spec
    return replace(spec, description=today.description, parameters=today.parameters)


def load(tools: Iterable[Tool | Callable[..., Any]]) -> dict[str, Tool]:
    loaded: dict[str, Tool] = {}
    for tool in (tool if isinstance(tool, Tool) else Tool(tool) for tool in tools):
        if tool.function is code and (problem := sandbox_problem()):
            warnings.warn(f"The code tool is not loaded. {problem}", NoSandboxWarning, stacklevel=3)
            continue
        if reader := _READERS.get(tool.function):
            tool.spec = replace(tool.spec, reader=reader)
        if tool.function in BUILT_IN.values():
            # In plan mode, code gets a read-only workspace and a subagent is in plan mode too.
            tool.read_only, tool.repeatable = True, tool.function in (read, search)
        if loaded.setdefault(tool.spec.name, tool) is not tool:
            raise InvalidArgumentError(f"two tools have the name {tool.spec.name!r}")
    return loaded
