"""What every request must pass before any of its body is read, and what every response carries."""

import hmac
import time
from urllib.parse import urlsplit

from starlette.requests import Request

from turnlog.host.refusals import ForbiddenError, UnauthorizedError

TICKET_SECONDS = 3600

_PAGE_MAY = "script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'"
HEADERS = {
    "content-security-policy": f"default-src 'none'; {_PAGE_MAY}; worker-src 'self'; "
    "frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}

_LOOPBACK = {"localhost", "127.0.0.1", "::1"}


class Guard:
    def __init__(self, token: str, names: list[str]) -> None:
        """`names` are those that the host is reached by, beside the loopback ones."""
        self._token = token.encode()
        self._names = _LOOPBACK | {name.lower().strip("[]") for name in names}

    def check_address(self, request: Request) -> None:
        """Keeps out other sites' pages, even those that point their own name at this machine."""
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        try:
            known = urlsplit(f"//{host}").hostname in self._names
            ours = origin is None or urlsplit(origin.lower()).netloc == host
        except ValueError:
            known = ours = False
        if not known:
            raise ForbiddenError("this host does not go by that name. Start it with --allow-host.")
        if not ours:
            raise ForbiddenError("requests from another origin are refused")

    def check_token(self, request: Request) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            token.encode("latin-1"), self._token
        ):
            raise UnauthorizedError("send the host's token, as Authorization: Bearer TOKEN")

    def ticket(self, scope: str, seconds: int = TICKET_SECONDS) -> str:
        """Opens some downloads for a while, for a browser that cannot send a header.

        `scope` is the start of their paths: that of one session, or of one export.

        A cookie would do too, but browsers send those to every port of a host.
        """
        return self._signed(scope, str(int(time.time()) + seconds))

    def check_ticket(self, ticket: str, scope: str) -> None:
        expires = ticket.partition(".")[0]
        genuine = hmac.compare_digest(ticket.encode(), self._signed(scope, expires).encode())
        if not genuine or int(expires) < time.time():
            raise UnauthorizedError("this ticket has expired, or is not for this download")

    def _signed(self, scope: str, expires: str) -> str:
        signature = hmac.digest(self._token, f"{expires}.{scope}".encode(), "sha256")
        return f"{expires}.{signature[:16].hex()}"
