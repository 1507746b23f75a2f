"""Tools: typed functions that a model can call."""

import inspect
import typing
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import replace

from turnlog.errors import InvalidArgumentError, ToolError
from turnlog.session import Session
from turnlog.sessions.blocks import Block, TextBlock, ToolCall
from turnlog.sessions.events import AssistantMessage, ToolResult, ToolSpec
from turnlog.sessions.payloads import to_json

Permissions = Literal["read-only", "workspace-write"]


class ToolContext(Struct, frozen=True):
    """Given to any parameter of this type. The model does not see that parameter."""

    session: Session
    workspace: Path | None = None
    permissions: Permissions = "read-only"
    delegate: Callable[[Session, str], Awaitable[AssistantMessage]] | None = None
    """Runs a turn of another session, with the same agent."""


class ToolOutput(Struct, frozen=True):
    """A result, with the ids of the objects whose content it carries, for erasure to follow."""

    blocks: tuple[Block, ...]
    sources: tuple[str, ...] = ()


class Tool:
    """A function, with the name, description and schema that its definition gives.

    It may return text, blocks, a `ToolOutput`, or anything that can be JSON. A plain function
    runs in a thread, and an async one on trio. An exception becomes a failed result.

    A tool is refused in plan mode unless it is `read_only`. One that a crash interrupted is run
    again only if it is `repeatable`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        description: str | None = None,
        *,
        read_only: bool = False,
        repeatable: bool = False,
        needs_approval: bool = False,
    ) -> None:
        self.function = function
        self.read_only = read_only
        self.repeatable = repeatable
        name = name or getattr(function, "__name__", "")
        try:
            self._contexts, self._arguments = _signature(function, name)
            parameters = _schema(self._arguments)
        except (TypeError, NameError) as error:
            raise InvalidArgumentError(f"{name or function} cannot be a tool: {error}") from error
        self.spec = ToolSpec(
            name,
            description or inspect.getdoc(function) or "",
            parameters,
            needs_approval=needs_approval,
        )

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult:
        """If this is cancelled, a plain function is left to finish and its result is lost."""
        try:
            parsed = msgspec.json.decode(call.arguments or "{}", type=self._arguments, strict=False)
        except (ValueError, RecursionError) as error:
            return failure(call, f"the arguments {call.arguments[:1000]} are invalid: {error}")
        arguments = msgspec.structs.asdict(parsed) | dict.fromkeys(self._contexts, context)
        try:
            if inspect.iscoroutinefunction(self.function):
                value = await self.function(**arguments)
            else:
                work = partial(self.function, **arguments)
                value = await trio.to_thread.run_sync(work, abandon_on_cancel=True)
            output = _output(value)
        except ToolError as error:
            return replace(failure(call, str(error)), sources=error.sources)
        except Exception as error:
            return failure(call, f"{type(error).__name__}: {error}")
        return ToolResult(output.blocks, call.id, sources=output.sources)


def failure(call: ToolCall, message: str) -> ToolResult:
    return ToolResult.of(call.id, f"Error: {message}", outcome="error")


def _signature(function: Callable[..., Any], name: str) -> tuple[list[str], type[Struct]]:
    """The parameters that take the context, and a struct of the rest."""
    hints = typing.get_type_hints(function, include_extras=True)
    contexts, fields = [], list[Any]()
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{parameter.name!r} cannot be passed by name")
        if parameter.name not in hints:
            raise TypeError(f"{parameter.name!r} needs a type annotation")
        if hints[parameter.name] is ToolContext:
            contexts.append(parameter.name)
        else:
            default = () if parameter.default is parameter.empty else (parameter.default,)
            fields.append((parameter.name, hints[parameter.name], *default))
    return contexts, msgspec.defstruct(
        f"{name}_arguments", fields, kw_only=True, forbid_unknown_fields=True
    )


def _schema(arguments: type[Struct]) -> dict[str, Any]:
    """Providers want an object at the top, where msgspec puts a reference."""
    whole = msgspec.json.schema(arguments)
    schema: dict[str, Any] = whole["$defs"].pop(whole["$ref"].rpartition("/")[2])
    del schema["title"]
    return schema | ({"$defs": whole["$defs"]} if whole["$defs"] else {})


def _output(value: object) -> ToolOutput:
    if isinstance(value, ToolOutput):
        return value
    items = list(value) if isinstance(value, list | tuple) else []
    if not any(isinstance(item, Block) for item in items):
        items = [value]
    return ToolOutput(tuple(map(_block, items)))


def _block(value: object) -> Block:
    if isinstance(value, Block):
        return value
    return TextBlock(value if isinstance(value, str) else to_json(value).decode())
