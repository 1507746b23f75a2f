"""An agent: a model, its instructions, its tools and its commands."""

import copy
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import trio

from turnlog.errors import InvalidArgumentError
from turnlog.runtime.commands import BUILT_IN_COMMANDS
from turnlog.runtime.commands.registry import Command, run_command
from turnlog.runtime.config import Config
from turnlog.runtime.loop import Listener, Loop, Supervisor
from turnlog.runtime.model import Model
from turnlog.runtime.providers import APIS
from turnlog.runtime.schedule import Action
from turnlog.runtime.toolbox import DEFAULT_TOOLS, load
from turnlog.runtime.tools import Permissions, Tool, ToolContext
from turnlog.session import Session
from turnlog.session.admission import Attachable, listed
from turnlog.sessions.control_events import ModelChosen
from turnlog.sessions.events import AssistantMessage
from turnlog.sessions.readings import Policy


class Agent:
    """One agent can run any number of sessions, and keeps nothing of them."""

    def __init__(
        self,
        model: Model,
        *,
        system: str = "",
        tools: Iterable[Tool | Callable[..., Any]] = DEFAULT_TOOLS,
        commands: Iterable[Command] = (),
        workspace: str | os.PathLike[str] | None = None,
        permissions: Permissions = "read-only",
        policy: Policy | None = None,
        config: Config | None = None,
        compact: bool = True,
        max_steps: int = 50,
    ) -> None:
        self.model = model
        self.system = system
        self.tools = load(tools)
        self.commands = {command.name: command for command in (*BUILT_IN_COMMANDS, *commands)}
        self.workspace = None if workspace is None else Path(os.path.realpath(workspace))
        self.permissions = permissions
        self.policy = policy
        self.config = config
        self.compact = compact
        self.max_steps = max_steps
        self._above: tuple[Session, ...] = ()
        if self.workspace and not self.workspace.is_dir():
            raise InvalidArgumentError(f"the workspace {workspace} is not a folder")

    async def run(
        self,
        session: Session,
        prompt: str,
        attach: Iterable[Attachable] = (),
        listener: Listener | None = None,
        *,
        id: str | None = None,
        take_over: bool = False,
    ) -> AssistantMessage:
        """Answer a message, and all else that is waiting, and return the reply to this one.

        A retry with the same `id` is logged once. Cancelling this stops the stream and the tools,
        and keeps what finished.
        """
        loop, files = Loop(self, session, listener), listed(attach)

        def begin() -> Action | None:
            # First whatever may be refused, so that a refusal changes nothing.
            self._config(session.home)
            repeated = id is not None and session.inbox.logged(id, prompt, len(files))
            with session.journal.home.objects.pins.keeping():
                message = None if repeated else session.compose(prompt, files)
                return loop.schedule.begin(message, id, take_over)

        return await loop.run(begin) or AssistantMessage(())

    async def resume(
        self,
        session: Session,
        listener: Listener | None = None,
        *,
        take_over: bool = False,
        supervisor: Supervisor | None = None,
    ) -> AssistantMessage | None:
        """Finish an interrupted or approved turn, then whatever is waiting. None if nothing was."""
        loop = Loop(self, session, listener, supervisor)
        return await loop.run(partial(loop.schedule.begin, None, None, take_over))

    def run_sync(
        self,
        session: Session,
        prompt: str,
        attach: Iterable[Attachable] = (),
        listener: Listener | None = None,
        *,
        id: str | None = None,
        take_over: bool = False,
    ) -> AssistantMessage:
        """`run`, for programs that have no event loop."""
        return trio.run(
            partial(self.run, id=id, take_over=take_over), session, prompt, attach, listener
        )

    def resume_sync(
        self, session: Session, listener: Listener | None = None, *, take_over: bool = False
    ) -> AssistantMessage | None:
        return trio.run(partial(self.resume, take_over=take_over), session, listener)

    def command(self, session: Session, line: str, attach: Iterable[Attachable] = ()) -> str:
        """Carry out a line such as "/plan off", and return its answer. This blocks.

        Any work that it leaves is done by the session's owner, or by the next `resume`.
        """
        return run_command(self, session, line, attach)

    def model_in(self, home: Path, chosen: ModelChosen | None) -> Model:
        """This agent's model, unless `/model` has chosen another in its place."""
        model = self.model
        if chosen and chosen.instead_of == model.name:
            for choice in filter(None, (chosen.at, chosen.choice)):
                model = self._config(home).model(choice, like=model)
        return model

    def moves(self, session: Session, choice: str) -> bool:
        """Whether a choice of `/model` names an endpoint or a provider, and not just a model."""
        return choice in self._config(session.home).endpoints or choice.partition(":")[0] in APIS

    def planning_above(self) -> bool:
        """Whether any session that this agent works for is in plan mode, even since it started."""
        for session in self._above:
            session.journal.catch_up()
        return any(session.journal.control().plan for session in self._above)

    def configure(self, session: Session, chosen: ModelChosen | None) -> Model:
        """Log this agent's settings if the session has others, and return the model to call."""
        model = self.model_in(session.home, chosen)
        session.configure(**self.settings(session.home, model))
        return model

    def settings(self, home: Path, model: Model) -> dict[str, Any]:
        """The fields of the `Settings` that this agent runs a session with."""
        config = self._config(home)
        endpoint = model.endpoint or config.endpoint_at(model.base_url, model.name)
        return {
            "provider": model.provider,
            "model": model.name,
            "base_url": model.base_url,
            "options": model.options,
            "endpoint": endpoint,
            "system": self.system,
            "tools": tuple(tool.spec for tool in self.tools.values()),
            "policy_chosen": self.policy is not None,
            **config.reading(endpoint, model.provider, model.name),
            **({"policy": self.policy} if self.policy else {}),
        }

    def tool_context(self, session: Session, model: Model, plan: bool) -> ToolContext:
        delegate = copy.copy(self)
        delegate.model, delegate._above = model, (*self._above, session)
        permissions = "read-only" if plan else self.permissions
        return ToolContext(session, self.workspace, permissions, delegate.run)

    def _config(self, home: Path) -> Config:
        return self.config or Config.load(home)
