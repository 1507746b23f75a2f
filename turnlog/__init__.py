"""An event-sourced session store and runtime for LLM agents.

Names load on first use, so that importing this package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from turnlog.release import __version__ as __version__

if TYPE_CHECKING:
    from turnlog.api import Store as Store
    from turnlog.errors import ToolError as ToolError
    from turnlog.errors import TurnlogError as TurnlogError
    from turnlog.host.server import serve as serve
    from turnlog.migration import migrate as migrate
    from turnlog.projections.recipes import Request as Request
    from turnlog.projections.replies import read_reply as read_reply
    from turnlog.replay.bundles.bundle_audit import verify_bundle as verify_bundle
    from turnlog.runtime.agent import Agent as Agent
    from turnlog.runtime.code import code as code
    from turnlog.runtime.commands.registry import Answer as Answer
    from turnlog.runtime.commands.registry import Command as Command
    from turnlog.runtime.commands.registry import Invocation as Invocation
    from turnlog.runtime.config import Config as Config
    from turnlog.runtime.model import Model as Model
    from turnlog.runtime.read import read as read
    from turnlog.runtime.scripted import ScriptedModel as ScriptedModel
    from turnlog.runtime.search import search as search
    from turnlog.runtime.subagent import subagent as subagent
    from turnlog.runtime.tools import Tool as Tool
    from turnlog.runtime.tools import ToolContext as ToolContext
    from turnlog.runtime.tools import ToolOutput as ToolOutput
    from turnlog.session import Session as Session
    from turnlog.session.receipts import Receipt as Receipt
    from turnlog.sessions.blocks import FileBlock as FileBlock
    from turnlog.sessions.blocks import ImageBlock as ImageBlock
    from turnlog.sessions.blocks import TextBlock as TextBlock
    from turnlog.sessions.blocks import ToolCall as ToolCall
    from turnlog.sessions.events import AssistantMessage as AssistantMessage
    from turnlog.sessions.events import RequestFailed as RequestFailed
    from turnlog.sessions.events import Settings as Settings
    from turnlog.sessions.events import ToolResult as ToolResult
    from turnlog.sessions.events import ToolSpec as ToolSpec
    from turnlog.sessions.events import ToolStarted as ToolStarted
    from turnlog.sessions.events import TurnEnded as TurnEnded
    from turnlog.sessions.events import Usage as Usage
    from turnlog.sessions.events import UserMessage as UserMessage

_MODULES = {
    "api": "Store",
    "errors": "ToolError TurnlogError",
    "host.server": "serve",
    "migration": "migrate",
    "projections.recipes": "Request",
    "replay.bundles.bundle_audit": "verify_bundle",
    "runtime.agent": "Agent",
    "runtime.code": "code",
    "runtime.commands.registry": "Answer Command Invocation",
    "runtime.subagent": "subagent",
    "runtime.config": "Config",
    "runtime.model": "Model",
    "runtime.read": "read",
    "projections.replies": "read_reply",
    "runtime.scripted": "ScriptedModel",
    "runtime.search": "search",
    "runtime.tools": "Tool ToolContext ToolOutput",
    "session": "Session",
    "session.receipts": "Receipt",
    "sessions.blocks": "FileBlock ImageBlock TextBlock ToolCall",
    "sessions.events": "AssistantMessage RequestFailed Settings ToolResult ToolSpec ToolStarted "
    "TurnEnded Usage UserMessage",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'turnlog' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"turnlog.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
