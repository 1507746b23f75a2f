"""The arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from turnlog.api import Store

_TOOLS = ("read", "code", "search", "subagent")


def open_store(home: Path | None, *, create: bool = False) -> "Store":
    from turnlog.api import Store

    return Store(home, create=create)


def tool_list(given: str | None) -> str | None:
    if given not in (None, "none") and not set(given.split(",")) <= set(_TOOLS):
        raise typer.BadParameter(f"give some of {','.join(_TOOLS)} with commas between, or none")
    return given


Home = Annotated[
    Path | None,
    Option(metavar="DIR", help="The store. [default: TURNLOG_HOME, else your data folder]"),
]
Name = Annotated[str, Argument(metavar="SESSION", help="The session's name.")]
File = Annotated[str, Argument(metavar="FILE")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Prompt = Annotated[
    str, Argument(metavar="PROMPT", help="A message, a /command, or - to read stdin.")
]
Session = Annotated[
    str | None, Option(metavar="NAME", help="Start or continue this session. [default: new]")
]
Attach = Annotated[
    list[str] | None, Option(metavar="FILE", help="A file or an image. Can be repeated.")
]
Readers = Annotated[
    list[str] | None,
    Option(metavar="FILE=READER", help="Send one file by provider, text, search, code or handle."),
]
Receipts = Annotated[
    list[str] | None, Option(metavar="ID", help="A file from `turnlog stage`. Can be repeated.")
]
Id = Annotated[
    str | None, Option("--id", metavar="ID", help="A retry with the same id is logged once.")
]

Model = Annotated[str | None, Option(metavar="NAME", help="The model to ask for.")]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="Such as http://localhost:8080/v1.")]
Provider = Annotated[
    Literal["openai-chat", "openai-responses", "anthropic"] | None,
    Option(help="The wire format. [default: openai-chat]"),
]
Endpoint = Annotated[
    str | None, Option(metavar="NAME", help="An endpoint that the configuration names.")
]
System = Annotated[str | None, Option(metavar="TEXT", help="The system prompt.")]
Tools = Annotated[
    str | None,
    Option(
        metavar="LIST",
        callback=tool_list,
        help=f"Some of {','.join(_TOOLS)}, or none. [default: read,code,search]",
    ),
]
Ask = Annotated[
    str | None,
    Option(metavar="LIST", callback=tool_list, help="The tools that need your approval, or none."),
]
Policy = Annotated[
    Literal["automatic", "classic", "handle"] | None,
    Option(help="How files reach the model. [default: as configured, else automatic]"),
]
Workspace = Annotated[
    Path | None, Option(metavar="DIR", help="A folder that tools may read this time.")
]
Permissions = Annotated[
    Literal["read-only", "workspace-write"], Option(help="Whether code may change it.")
]
Config = Annotated[
    Path | None,
    Option(metavar="FILE", help="[default: TURNLOG_CONFIG, else config.toml in the home]"),
]
Timeout = Annotated[
    float, Option(metavar="SECONDS", min=0.01, help="The longest wait for a silent provider.")
]
TakeOver = Annotated[
    bool, Option("--take-over", help="Run the session even if another process is.")
]
