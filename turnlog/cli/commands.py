"""The program, and the commands that read a store. Each imports only what it needs."""

import atexit
import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from turnlog.cli import audit_commands, custody_commands, talk_commands, terminal
from turnlog.cli.options import File, Home, Json, Name, open_store
from turnlog.cli.terminal import count, note, out, out_json
from turnlog.errors import StoreNotFoundError, TurnlogError
from turnlog.release import __version__

app = typer.Typer(
    help="Run LLM agent sessions on an append-only log, and rebuild every request byte for byte.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in (talk_commands, audit_commands, custody_commands):
    app.add_typer(_module.app)


def main() -> None:
    atexit.register(gc.freeze)  # A last collection is a fifteenth of a short command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except (TurnlogError, OSError) as error:
        # Output that could not be written must not fail again as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            note(f"turnlog: {error}")
        sys.exit(1)


def _print_version(wanted: bool) -> None:
    if wanted:
        out(f"turnlog {__version__}")
        raise typer.Exit


@app.callback()
def options(
    home: Home = None,
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    if home is not None:
        os.environ["TURNLOG_HOME"] = str(home)


@app.command()
def demo(home: Home = None) -> None:
    """See it work, with no key and no network."""
    from turnlog.cli.demo import run_demo

    if not run_demo(home):
        raise typer.Exit(1)


@app.command()
def extract(file: File) -> None:
    """Print the text that a model would get from a file."""
    from turnlog.cli.extract import print_text

    print_text(Path(file))


@app.command()
def sessions(home: Home = None, json: Json = False) -> None:
    """List the sessions, oldest first."""
    from turnlog.cli.reports import print_sessions

    try:
        with open_store(home) as store:
            found = store.sessions()
    except StoreNotFoundError:
        found = []
    (out_json if json else print_sessions)(found)


@app.command()
def show(
    session: Name,
    last: Annotated[int | None, Option(metavar="N", min=1, help="Only the last N events.")] = None,
    home: Home = None,
    json: Json = False,
) -> None:
    """Print a session's transcript."""
    from turnlog.cli.transcript import print_json, print_text

    with open_store(home) as store:
        found = store.session(session, create=False)
        entries = found.transcript(max(0, found.version - last) if last else 0)
        (print_json if json else print_text)(entries)


@app.command()
def request(
    session: Name,
    number: Annotated[int, Argument(metavar="N", help="The attempt, counting from 1.")],
    home: Home = None,
) -> None:
    """Print the exact bytes of a request, and nothing else."""
    with open_store(home) as store:
        terminal.out_bytes(store.request(session, number).body)


@app.command()
def diff(
    session: Name,
    first: Annotated[int, Argument(metavar="N", help="One request's number.")],
    second: Annotated[int, Argument(metavar="M", help="The other's.")],
    home: Home = None,
    json: Json = False,
) -> None:
    """Show where two requests first differ, and why."""
    from turnlog.cli.reports import print_diff

    with open_store(home) as store:
        (out_json if json else print_diff)(store.diff(session, first, second))


@app.command()
def fork(
    session: Name,
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="The fork's name. [default: made up]")
    ] = None,
    at: Annotated[
        int | None, Option(metavar="EVENT", help="The last event to inherit. [default: the last]")
    ] = None,
    home: Home = None,
    json: Json = False,
) -> None:
    """Branch a session, and print the new one's name."""
    with open_store(home) as store:
        made = store.fork(session, name, at=at)
    point = made.journal.history.start.version - 1
    if json:
        out_json({"name": made.name, "forked_from": session, "forked_at": point})
    else:
        note(f"Forked {session!r} after event {point}.")
        out(terminal.one_line(made.name))


@app.command()
def migrate(
    back: Annotated[bool, Option("--back", help="From the URLs to the home.")] = False,
    home: Home = None,
    json: Json = False,
) -> None:
    """Move the store to TURNLOG_DATABASE_URL and TURNLOG_OBJECTS_URL, or back."""
    from turnlog import migration

    with terminal.working("Moving") as progress:
        moved = migration.migrate(home, back=back, progress=progress)
    if json:
        out_json(moved)
        return
    out(f"Moved and verified {count(moved.events, 'event')} and {count(moved.objects, 'file')}.")
    for copy in moved.left_behind:
        note(f"Erasure no longer reaches {copy}. Delete that when you are ready.")
    if back:
        note("Now unset the URLs, and delete any other home: each has a cache and an index.")


@app.command()
def rebuild(home: Home = None, json: Json = False) -> None:
    """Derive the index, snapshots and name links afresh."""
    with open_store(home) as store, terminal.working("Rebuilding"):
        store.rebuild()
        sessions, objects = len(store.sessions()), len(store.attachments())
    if json:
        out_json({"sessions": sessions, "objects": objects})
    else:
        out(f"Rebuilt the index of {count(sessions, 'session')} and {count(objects, 'object')}.")
