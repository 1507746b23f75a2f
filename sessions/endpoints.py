"""Base URLs as the log may hold them."""

from urllib.parse import parse_qsl, urlencode, urlsplit

from turnlog.errors import InvalidArgumentError
from turnlog.sessions.events import Provider

BASE_URLS: dict[Provider, str] = {
    "openai-chat": "https://api.openai.com/v1",
    "openai-responses": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
}

_HARMLESS_PARAMETERS = {"api-version"}


def without_credentials(base_url: str) -> str:
    """Drop the user, the password, and any query parameter that might be a key."""
    try:
        parts = urlsplit(base_url)
        usable = (
            base_url.isprintable()
            and parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
        )
    except ValueError:
        usable = False
    if not usable:  # The message leaves the URL out, since it may hold a key.
        raise InvalidArgumentError("the base URL must look like http://localhost:8080/v1")
    query = [pair for pair in parse_qsl(parts.query) if pair[0] in _HARMLESS_PARAMETERS]
    host = parts.netloc.rpartition("@")[2]
    path = parts.path.rstrip("/")
    return parts._replace(netloc=host, path=path, query=urlencode(query), fragment="").geturl()
