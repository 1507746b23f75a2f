"""The tools that ship with turnlog, and which reader of files each one is."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from turnlog.runtime.code import code
from turnlog.runtime.read import read
from turnlog.runtime.sandbox import sandbox_problem
from turnlog.runtime.search import search
from turnlog.runtime.tools import Tool

BUILT_IN: dict[str, Callable[..., Any]] = {"read": read, "code": code, "search": search}

_READERS = {read: "handle", code: "code", search: "search"}


class NoSandboxWarning(UserWarning):
    """The code tool was left out, because it never runs unconfined."""


def load(tools: Iterable[Tool | Callable[..., Any]]) -> list[Tool]:
    loaded = []
    for tool in (tool if isinstance(tool, Tool) else Tool(tool) for tool in tools):
        if tool.function is code and (problem := sandbox_problem()):
            warnings.warn(f"The code tool is not loaded. {problem}", NoSandboxWarning, stacklevel=3)
            continue
        if reader := _READERS.get(tool.function):
            tool.spec = replace(tool.spec, reader=reader)
        loaded.append(tool)
    return loaded
