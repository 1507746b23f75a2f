"""What of a call may be stored. Any header or query value that is not listed here is left out."""

import re

import httpx2

HIDDEN = "hidden"

_REQUEST_HEADERS = re.compile(r"content-(type|encoding)|anthropic-(version|beta)|openai-beta")
_RESPONSE_HEADERS = re.compile(
    r"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id|(x|anthropic)-ratelimit-.*"
    r"|x-goog-upload-status"
)
_ADDRESS_HEADERS = ("location", "x-goog-upload-url")
_PARAMETERS = {"api-version", "alt", "beta", "stream", "limit", "after", "before", "order"}
_PARAMETERS |= {"include", "include[]", "purpose", "after_id", "before_id", "starting_after"}
_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie|sig|password|credential")
_SHORTEST_SECRET = 8  # Local servers take keys like "x", which would blot out half of a reply.


def public_url(url: httpx2.URL) -> str:
    query = [
        (name, value if name in _PARAMETERS else HIDDEN)
        for name, value in url.params.multi_items()
        if value  # A name alone may be a token.
    ]
    return str(url.copy_with(userinfo=b"", fragment=None, query=None).copy_merge_params((*query,)))


def request_headers(request: httpx2.Request) -> dict[str, str]:
    return {k: v for k, v in request.headers.items() if _REQUEST_HEADERS.fullmatch(k)}


def response_headers(response: httpx2.Response) -> dict[str, str]:
    kept = {k: v for k, v in response.headers.items() if _RESPONSE_HEADERS.fullmatch(k)}
    for name in response.headers.keys() & _ADDRESS_HEADERS:
        try:
            kept[name] = public_url(httpx2.URL(response.headers[name]))
        except httpx2.InvalidURL:
            kept[name] = HIDDEN
    return kept


class Secrets:
    """Those that a request carries. Servers quote a key when they refuse it."""

    def __init__(self, request: httpx2.Request) -> None:
        url = request.url
        named = [*request.headers.multi_items(), *url.params.multi_items()]
        values = [url.username, url.password]
        for name, value in named:
            if name.lower() == "cookie":
                values += [pair.partition("=")[2] for pair in value.split(";")]
            elif _CREDENTIAL.search(name.lower()):
                values.append(value.rpartition(" ")[2])
        long = {value.encode() for value in values if len(value) >= _SHORTEST_SECRET}
        self._values = sorted(long, key=len, reverse=True)

    def hidden(self, data: bytes) -> bytes:
        for value in self._values:
            data = data.replace(value, b"[%b]" % HIDDEN.encode())
        return data

    def hidden_in(self, text: str) -> str:
        return self.hidden(text.encode(errors="replace")).decode()
