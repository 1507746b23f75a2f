"""From the options of `turnlog run`, and what a session used last, to an agent."""

import warnings
from pathlib import Path
from typing import get_args

import typer
from msgspec import Struct

from turnlog.cli.terminal import note
from turnlog.runtime.agent import Agent
from turnlog.runtime.config import Config, Endpoint
from turnlog.runtime.model import Model
from turnlog.runtime.toolbox import BUILT_IN, NoSandboxWarning
from turnlog.runtime.tools import Permissions
from turnlog.sessions.blocks import Reader
from turnlog.sessions.events import Settings
from turnlog.sessions.readings import Policy

DEFAULT_MODEL = "gpt-5.6-luna"


class Choices(Struct, frozen=True):
    """What the user gave. None means whatever the session used last."""

    model: str | None
    base_url: str | None
    endpoint: str | None
    system: str | None
    tools: str | None
    policy: Policy | None
    workspace: Path | None
    permissions: Permissions
    config: Path | None


def agent_for(given: Choices, last: Settings | None, home: Path) -> Agent:
    config = Config.load(home, given.config)
    if given.tools is not None:
        names = given.tools.split(",")
    else:
        names = [tool.name for tool in last.tools if tool.reader] if last else [*BUILT_IN]
    with warnings.catch_warnings(record=True, action="always", category=NoSandboxWarning) as warned:
        agent = Agent(
            _model(given, last, config),
            system=given.system if given.system is not None else last.system if last else "",
            tools=[tool for name, tool in BUILT_IN.items() if name in names],
            workspace=given.workspace,
            permissions=given.permissions,
            policy=given.policy or (last.policy if last and last.policy_chosen else None),
            config=config,
        )
    for warning in warned:
        note(str(warning.message))
    return agent


def files_with_readers(files: list[str], choices: list[str]) -> list[tuple[str, Reader | None]]:
    """Each choice names a file as it was attached, or by its name alone."""
    readers: dict[str, Reader] = {}
    for choice in choices:
        name, _, wanted = choice.rpartition("=")
        named = [file for file in files if name in (file, Path(file).name)]
        reader = next((r for r in get_args(Reader) if r == wanted), None)
        if not named or reader is None:
            allowed = ", ".join(get_args(Reader))
            raise typer.BadParameter(
                f"{choice!r} must be an attached file, then =, then one of {allowed}",
                param_hint="--reader",
            )
        readers |= dict.fromkeys(named, reader)
    return [(file, readers.get(file)) for file in files]


def _model(given: Choices, last: Settings | None, config: Config) -> Model:
    name = given.endpoint or ""
    if not (name or given.base_url):
        name = last.endpoint if last else "default"
        name = name if name in config.endpoints else ""
    endpoint = config.endpoint(name) if name else Endpoint()
    # Naming an endpoint takes up its model. Otherwise the session keeps its own.
    models = [endpoint.model, last.model if last else None][:: 1 if given.endpoint else -1]
    model = next(filter(None, [given.model, *models]), DEFAULT_MODEL)
    base_url = given.base_url or endpoint.base_url or (last.base_url if last else None)
    return Model(
        model,
        base_url,
        api_key=endpoint.api_key(),
        options=last.options if last else None,
        endpoint=name,
    )
