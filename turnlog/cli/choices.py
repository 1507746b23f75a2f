"""From the command line's options, and what a session used last, to an agent."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from turnlog.cli.terminal import note
from turnlog.errors import InvalidArgumentError
from turnlog.projections import custody
from turnlog.runtime.agent import Agent
from turnlog.runtime.code import code
from turnlog.runtime.config import Config, Endpoint
from turnlog.runtime.model import Model
from turnlog.runtime.providers import APIS
from turnlog.runtime.sandbox import sandbox_problem
from turnlog.runtime.toolbox import BUILT_IN, DEFAULT_TOOLS, load
from turnlog.runtime.tools import Permissions, Tool
from turnlog.session import Session
from turnlog.sessions.endpoints import BASE_URLS, without_credentials
from turnlog.sessions.events import Provider, Settings
from turnlog.sessions.readings import Policy


class Choices(Struct, frozen=True):
    """What the user gave. None means whatever the session used last."""

    model: str | None = None
    base_url: str | None = None
    provider: Provider | None = None
    endpoint: str | None = None
    system: str | None = None
    tools: str | None = None
    ask: str | None = None
    policy: Policy | None = None
    workspace: Path | None = None
    permissions: Permissions = "read-only"
    config: Path | None = None
    timeout: float = 600
    take_over: bool = False

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> "Choices":
        return cls(**{name: arguments[name] for name in cls.__struct_fields__ if name in arguments})

    @property
    def names_a_model(self) -> bool:
        return bool(self.model or self.provider or self.endpoint)


def agent_for(
    given: Choices, session: Session | None, home: Path, *, quietly: bool = False
) -> Agent:
    last = session.settings if session else None
    config, tools = Config.load(home, given.config), _tools(given, last)
    if any(tool.function is code for tool in tools) and (problem := sandbox_problem()):
        tools = [tool for tool in tools if tool.function is not code]
        if not quietly:
            note(f"The code tool is not loaded. {problem}")
    return Agent(
        model_for(given, session, config),
        system=given.system if given.system is not None else last.system if last else "",
        tools=tools,
        workspace=given.workspace,
        permissions=given.permissions,
        policy=given.policy or (last.policy if last and last.policy_chosen else None),
        config=config,
    )


def changes_for(given: Choices) -> dict[str, Any]:
    """The fields of `Settings` that the user gave."""
    fields = {name: getattr(given, name) for name in ("system", "policy", "model", "provider")}
    if given.tools is not None:
        fields["tools"] = tuple(tool.spec for tool in load(_tools(given, None)).values())
    return {name: value for name, value in fields.items() if value is not None}


def _tools(given: Choices, last: Settings | None) -> list[Tool]:
    names = [tool.name for tool in last.tools] if last else [t.__name__ for t in DEFAULT_TOOLS]
    asked = [tool.name for tool in last.tools if tool.needs_approval] if last else []
    names = names if given.tools is None else given.tools.split(",")
    asked = asked if given.ask is None else given.ask.split(",")
    return [_tool(name, name in asked) for name in BUILT_IN if name in names]


@cache
def _tool(name: str, needs_approval: bool) -> Tool:
    return Tool(BUILT_IN[name], needs_approval=needs_approval)


def model_for(given: Choices, session: Session | None, config: Config) -> Model:
    """A key never goes to an address that only an imported bundle has named."""
    model = _model(given, last := session.settings if session else None, config)
    if session and last and model.base_url == last.base_url and not given.base_url:
        known = [BASE_URLS[model.provider], os.environ.get(f"{model.api.variables}_BASE_URL")]
        known += [endpoint.base_url for endpoint in config.endpoints.values()]
        if _has_imported_settings(session) and all(
            without_credentials(url) != model.base_url for url in known if url
        ):
            raise InvalidArgumentError(
                f"session {session.name!r} was imported, and its model is at {model.base_url}. "
                "Your key would go there, so give --base-url: that one, or your own."
            )
    return model


def _has_imported_settings(session: Session) -> bool:
    journal = session.journal
    imported = custody.imported_upto(journal.home.log)
    record = journal.history.record(journal.standing.settings or 1) if imported else None
    return record is not None and record.version <= imported.get(record.stream, 0)


def _model(given: Choices, last: Settings | None, config: Config) -> Model:
    """Flags come first, then an endpoint that is named now, the session, and the default one."""
    name = given.endpoint or _implied_endpoint(given, last, config)
    endpoint = config.endpoint(name) if name else Endpoint()
    moving = bool(given.endpoint) or (last is not None and name != last.endpoint)
    provider = given.provider or (endpoint.provider if moving else None)
    provider = provider or (last.provider if last else endpoint.provider) or "openai-chat"
    if last and not _akin(last.provider, provider):
        last = None  # Its model and address mean nothing to another provider.
    kept = last if last and not given.endpoint else Endpoint()
    model = given.model or kept.model or endpoint.model or (last.model if last else None)
    base_url = (
        given.base_url or kept.base_url or endpoint.base_url or (last.base_url if last else None)
    )
    # The log has the address without its credentials, which the configuration may have.
    for known in (endpoint.base_url, os.environ.get(f"{APIS[provider].variables}_BASE_URL")):
        if known and not given.base_url and without_credentials(known) == base_url:
            base_url = known
    return Model(
        model or APIS[provider].default_model,
        base_url,
        provider=provider,
        api_key=endpoint.api_key(),
        options=endpoint.options
        or (last.options if last and last.provider == provider and not moving else None),
        timeout=given.timeout,
        endpoint=name,
    )


def _implied_endpoint(given: Choices, last: Settings | None, config: Config) -> str:
    """It is found before the key is chosen, so that no key goes to an endpoint that has its own."""
    if given.base_url:
        return config.endpoint_at(
            without_credentials(given.base_url), given.model or (last and last.model) or ""
        )
    if last is None:
        default = config.endpoints.get("default", Endpoint())
        suits = _akin(default.provider or "openai-chat", given.provider)
        return "default" if "default" in config.endpoints and suits else ""
    return (
        last.endpoint
        if last.endpoint in config.endpoints and _akin(last.provider, given.provider)
        else ""
    )


def _akin(one: Provider, other: Provider | None) -> bool:
    """Two formats that read the same key must keep the same address too."""
    return other is None or APIS[one].variables == APIS[other].variables
