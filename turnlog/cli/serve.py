"""`turnlog serve`."""

import gc
import logging
import os
import secrets
import sys
from urllib.parse import quote

import trio

from turnlog.api import Store
from turnlog.cli.choices import Choices, agent_for
from turnlog.cli.demo import reading_script
from turnlog.cli.terminal import note, out
from turnlog.errors import InvalidArgumentError
from turnlog.host.server import serve
from turnlog.runtime.agent import Agent
from turnlog.runtime.config import Config
from turnlog.runtime.read import read
from turnlog.runtime.scripted import ScriptedModel
from turnlog.session import Session

_SHARED_SETTINGS = {
    "TURNLOG_TOKEN": "each will refuse the others' tokens and tickets",
    "TURNLOG_SIGNING_KEY": "each will sign checkpoints with a key of its own",
    "TURNLOG_OBJECTS_URL": "none will have the others' files",
}


def run_host(
    store: Store,
    given: Choices,
    address: str,
    port: int,
    names: list[str],
    uploads: int,
    demo: bool,
    checkpoint_every: float,
) -> None:
    # A small call takes the GIL dozens of times, and would wait 5 ms each behind a busy thread.
    sys.setswitchinterval(0.0002)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    for name, level in (("turnlog.host", logging.INFO), ("hypercorn", logging.WARNING)):
        logging.getLogger(name).addHandler(handler)
        logging.getLogger(name).setLevel(level)

    def configured(session: Session) -> Agent:
        if not demo:
            return agent_for(given, session, store.home, quietly=True)
        if session.settings and session.settings.base_url != scripted.model.base_url:
            raise InvalidArgumentError("this session has a real model, so --demo does not run it")
        return scripted

    if demo:
        note("The model is scripted: it reads the files that you attach, and says what it saw.")
    else:
        try:
            agent_for(given, None, store.home)
        except InvalidArgumentError as error:
            if given.names_a_model or given.base_url or given.workspace:
                raise
            note(f"New sessions have no model to talk to: {error}. Or try --demo.")
    scripted = Agent(ScriptedModel(reading_script), tools=[read], policy="handle")
    retention = Config.load(store.home, given.config).retention
    for name, harm in _SHARED_SETTINGS.items() if store.log.recorder.shared else ():
        if not os.environ.get(name):
            note(f"{name} is not set. With several hosts, {harm}.")
    lasting = os.environ.get("TURNLOG_TOKEN")
    token = lasting or secrets.token_urlsafe(24)

    def started(url: str) -> None:
        if lasting and not sys.stdout.isatty():  # A service's output is kept with its logs.
            note("turnlog is ready. Open this link, and sign in with TURNLOG_TOKEN:")
            out(url)
        else:
            note("turnlog is ready. Open this link, which logs you in:")
            out(f"{url}/#token={quote(token, safe='')}")
        sys.stdout.flush()
        gc.freeze()  # Or each full collection would stop every call to go through all the modules.

    trio.run(
        lambda: serve(
            store,
            configured,
            token,
            address=address,
            port=port,
            names=names,
            upload_concurrency=uploads,
            checkpoint_every=checkpoint_every,
            retention=retention,
            started=started,
        )
    )
