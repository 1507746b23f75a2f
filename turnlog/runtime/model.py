"""A client for any server that speaks OpenAI's Chat Completions."""

import os
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx2

from turnlog.errors import InvalidArgumentError, ProviderError
from turnlog.projections import chat_completions
from turnlog.projections.recipes import Request
from turnlog.runtime.replies import Reply, error_message
from turnlog.sessions.endpoints import DEFAULT_BASE_URL, without_credentials

_MAX_ERROR_BYTES = 64 * 2**10
_MAX_EVENT_BYTES = 64 * 2**20
_MAX_MESSAGE_CHARACTERS = 2000
_SHORTEST_SECRET = 6  # Local servers take keys like "x", which would blot out half of a message.

_T = TypeVar("_T")


class ConnectionDroppedError(ProviderError):
    """The server closed the connection without starting a reply."""


class Model:
    """A model at an endpoint. Its key stays in this object, and is never logged.

    `base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY. `options` are more
    fields for the body. `timeout` is the longest silence to wait through, in seconds. `endpoint`
    names the section of the configuration that applies, by default the one with this base URL.
    """

    def __init__(
        self,
        name: str,
        base_url: str | None = None,
        *,
        api_key: str | None = None,
        options: Mapping[str, Any] | None = None,
        timeout: float = 600,
        transport: httpx2.AsyncBaseTransport | None = None,
        endpoint: str = "",
    ) -> None:
        given = base_url or os.environ.get("OPENAI_BASE_URL") or DEFAULT_BASE_URL
        key = (os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key).strip()
        self.name = name
        self.endpoint = endpoint
        self.base_url = without_credentials(given)
        self.options = dict(options or {})
        if not key and self.base_url == DEFAULT_BASE_URL and transport is None:
            raise InvalidArgumentError("set OPENAI_API_KEY, or give the base URL of another server")
        if not (key.isascii() and key.isprintable()):
            raise InvalidArgumentError("the API key holds characters that a header cannot carry")
        try:
            self._url = httpx2.URL(chat_completions.url(given))
        except httpx2.InvalidURL as error:
            raise InvalidArgumentError(f"{self.base_url!r} is not a usable base URL") from error
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        self._timeout = httpx2.Timeout(timeout, connect=min(timeout, 10))
        self._transport = transport
        self._secrets = [key, *_secrets_in(given, self.base_url)]

    def client(self) -> httpx2.AsyncClient:
        """Connections for one turn."""
        return httpx2.AsyncClient(
            headers=self._headers, timeout=self._timeout, transport=self._transport, verify=_trust()
        )

    async def send(
        self,
        client: httpx2.AsyncClient,
        request: Request,
        reply: Reply,
        on_text: Callable[[str], None],
    ) -> None:
        """Send one attempt and read its answer into `reply`, which keeps whatever arrives."""
        try:
            await self._exchange(client, request, reply, on_text)
        except ProviderError as error:
            # Servers quote the key when they refuse it.
            message = str(error)
            for secret in self._secrets:
                if len(secret) >= _SHORTEST_SECRET:
                    message = message.replace(secret, "[hidden]")
            raise type(error)(message[:_MAX_MESSAGE_CHARACTERS], error.status) from None

    async def _exchange(
        self,
        client: httpx2.AsyncClient,
        request: Request,
        reply: Reply,
        on_text: Callable[[str], None],
    ) -> None:
        where, response = request.url, None
        try:
            async with client.stream(
                "POST", self._url, content=request.body, headers=request.headers
            ) as response:
                if not response.is_success:
                    status, cause = response.status_code, await _error_text(response)
                    raise ProviderError(f"{where} answered HTTP {status}: {cause}", status)
                await _read(response, reply, on_text)
        except httpx2.ConnectError as error:
            raise ProviderError(
                f"cannot connect to {where}: {_root_cause(error)}. Is the server running?"
            ) from error
        except httpx2.TimeoutException as error:
            raise ProviderError(f"timed out waiting for {where}") from error
        except httpx2.HTTPError as error:
            kind = ConnectionDroppedError if response is None else ProviderError
            raise kind(f"the connection to {where} broke: {_root_cause(error)}") from error


@cache
def _trust() -> ssl.SSLContext:
    """Loading the certificates takes longer than a whole turn."""
    return httpx2.create_ssl_context()


async def _read(response: httpx2.Response, reply: Reply, on_text: Callable[[str], None]) -> None:
    if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        await response.aread()
        if text := reply.feed(response.text):
            on_text(text)
        return
    async with _finishing(
        response, aiter(httpx2.EventSource(response, _MAX_EVENT_BYTES))
    ) as events:
        async for event in events:
            if event.event == "error":
                raise ProviderError(f"the provider reported an error: {error_message(event.data)}")
            if event.data.strip() not in ("", "[DONE]") and (text := reply.feed(event.data)):
                on_text(text)


async def _error_text(response: httpx2.Response) -> str:
    body = b""
    async with _finishing(response, response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            if len(body := body + chunk) > _MAX_ERROR_BYTES:
                break
    return error_message(body.decode(errors="replace")) or response.reason_phrase


@asynccontextmanager
async def _finishing(
    response: httpx2.Response, items: AsyncIterator[_T]
) -> AsyncIterator[AsyncIterator[_T]]:
    """httpx2 stacks generators that closing the top one would leak. Failing them frees all."""
    try:
        yield items
    finally:
        await response.aclose()
        with suppress(httpx2.HTTPError, httpx2.StreamError):
            async for _ in items:
                pass


def _root_cause(error: BaseException) -> str:
    """trio says that every attempt failed, and keeps the reason why further down."""
    cause = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
    if deeper := cause or error.__cause__ or error.__context__:
        return _root_cause(deeper) or str(error)
    return str(error) or type(error).__name__


def _secrets_in(given: str, public: str) -> list[str]:
    parts = urlsplit(given)
    values = [parts.username, parts.password, *(value for _, value in parse_qsl(parts.query))]
    return [form for v in values if v and v not in public for form in (v, unquote(v))]
