"""The agent loop: log, send, stream, run tools in parallel, log.

No request leaves, and no tool starts, before its event is durable. The loop keeps no state of its
own, so a turn goes the same way whether or not the process restarted before it.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import trio
from trio.to_thread import run_sync as in_thread

from turnlog.errors import (
    AttachmentError,
    InvalidArgumentError,
    InvalidEventError,
    ProviderError,
    StepLimitError,
    TurnlogError,
)
from turnlog.runtime.config import Config
from turnlog.runtime.model import ConnectionDroppedError, Model
from turnlog.runtime.replies import Reply
from turnlog.runtime.toolbox import BUILT_IN, load
from turnlog.runtime.tools import Permissions, Tool, ToolContext, failure
from turnlog.session import Session
from turnlog.session.handle import Attachable
from turnlog.sessions.blocks import ToolCall
from turnlog.sessions.events import (
    AssistantMessage,
    Ending,
    Event,
    RequestFailed,
    ToolStarted,
    TurnEnded,
)
from turnlog.sessions.readings import Policy

Listener = Callable[[str | Event], None]
"""Hears text as it streams in, and each decision, reply and result once it is logged."""


class Agent:
    """A model, its instructions and its tools. One agent can run any number of sessions."""

    def __init__(
        self,
        model: Model,
        *,
        system: str = "",
        tools: Iterable[Tool | Callable[..., Any]] = BUILT_IN.values(),
        workspace: str | os.PathLike[str] | None = None,
        permissions: Permissions = "read-only",
        policy: Policy | None = None,
        config: Config | None = None,
        max_steps: int = 50,
    ) -> None:
        self.model = model
        self.system = system
        self.tools = load(tools)
        self.permissions = permissions
        self.policy = policy
        self.config = config
        self.workspace = None if workspace is None else Path(workspace).resolve()
        self.max_steps = max_steps
        if self.workspace and not self.workspace.is_dir():
            raise InvalidArgumentError(f"the workspace {workspace} is not a folder")

    async def run(
        self,
        session: Session,
        prompt: str,
        attach: Iterable[Attachable] = (),
        listener: Listener | None = None,
    ) -> AssistantMessage:
        """Run one turn, and return the model's last reply.

        However it ends, cancellation included, what finished is kept, each call has one result,
        and the session is ready for the next message.
        """
        await in_thread(self._begin, session, prompt, attach)
        try:
            async with self.model.client() as client:
                return await _Turn(self, session, client, listener or (lambda _: None)).run()
        except BaseException as error:
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            ending: Ending = "failed" if isinstance(error, Exception) else "cancelled"
            await _at_last(session.recover, ending)
            raise error

    def run_sync(
        self,
        session: Session,
        prompt: str,
        attach: Iterable[Attachable] = (),
        listener: Listener | None = None,
    ) -> AssistantMessage:
        """`run`, for programs that have no event loop."""
        return trio.run(self.run, session, prompt, attach, listener)

    def _begin(self, session: Session, prompt: str, attach: Iterable[Attachable]) -> None:
        # First whatever may be refused, so that a refusal changes nothing.
        config, model = self.config or Config.load(session.home), self.model
        endpoint = model.endpoint or config.endpoint_at(model.base_url, model.name)
        reading = config.reading(endpoint, "openai-chat", model.name)
        message = session.compose(prompt, attach)
        session.refresh()
        session.recover()
        session.configure(
            model=model.name,
            base_url=model.base_url,
            options=model.options,
            endpoint=endpoint,
            system=self.system,
            tools=[tool.spec for tool in self.tools],
            policy_chosen=self.policy is not None,
            **reading | ({"policy": self.policy} if self.policy else {}),
        )
        session.append(message)


class _Turn:
    def __init__(
        self, agent: Agent, session: Session, client: httpx2.AsyncClient, listener: Listener
    ) -> None:
        self._agent = agent
        self._session = session
        self._context = ToolContext(session, agent.workspace, agent.permissions)
        self._client = client
        self._listener = listener

    async def run(self) -> AssistantMessage:
        for step in range(self._agent.max_steps):
            try:
                reply = await self._ask()
            except ConnectionDroppedError:
                if step == 0:
                    raise
                # Some servers close a connection that they promised to keep. Try a new one.
                reply = await self._ask()
            if not reply.calls:
                await self._log(reply, TurnEnded())
                return reply
            await self._log(reply, *(ToolStarted(call.id) for call in reply.calls))
            async with trio.open_nursery() as nursery:
                for call in reply.calls:
                    nursery.start_soon(self._call, call)
        raise StepLimitError(
            f"the model was still calling tools after {self._agent.max_steps} steps. "
            "Send another message to go on."
        )

    async def _ask(self) -> AssistantMessage:
        session = self._session
        decided, request = await in_thread(lambda: (session.decide_files(), session.log_request()))
        if decided:
            self._listener(decided)
        reply = Reply()
        try:
            await self._agent.model.send(self._client, request, reply, self._listener)
            return reply.finished()
        except BaseException as error:
            events: list[Event] = [arrived] if (arrived := reply.so_far()) else []
            if isinstance(error, ProviderError):
                events.append(RequestFailed(str(error), error.status))
            await _at_last(self._session.append, *events)
            raise

    async def _call(self, call: ToolCall) -> None:
        tools = {tool.spec.name: tool for tool in self._agent.tools}
        if tool := tools.get(call.name):
            result = await tool.run(call, self._context)
        else:
            result = failure(call, f"there is no tool {call.name!r}. The tools are {[*tools]}.")
        try:
            await self._log(result)
        except (InvalidEventError, AttachmentError) as error:
            await self._log(failure(call, f"the tool ran, but its result was refused: {error}"))

    async def _log(self, *events: Event) -> None:
        with trio.CancelScope(shield=True):  # What has happened is logged, even on a cancel.
            await in_thread(self._session.append, *events)
        self._listener(events[0])


async def _at_last(write: Callable[..., object], *arguments: object) -> None:
    """Write while a turn is failing. If this fails too, the next turn settles what is open."""
    with trio.CancelScope(shield=True), suppress(TurnlogError):
        await in_thread(partial(write, *arguments))
