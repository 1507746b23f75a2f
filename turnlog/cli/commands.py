"""The commands and their options. Each imports what it needs, so that `--help` stays quick."""

import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from turnlog.cli import terminal
from turnlog.cli.terminal import count, note, out, out_json
from turnlog.errors import StoreNotFoundError, TurnlogError
from turnlog.release import __version__

if TYPE_CHECKING:
    from turnlog.api import Store

app = typer.Typer(
    help="Run LLM agent sessions on an append-only log, and rebuild every request byte for byte.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Home = Annotated[
    Path | None,
    Option(metavar="DIR", help="The store. [default: TURNLOG_HOME, else your data folder]"),
]
Name = Annotated[str, Argument(metavar="SESSION", help="The session's name.")]
File = Annotated[str, Argument(metavar="FILE")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def main() -> None:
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


def _open(home: Path | None, *, create: bool = False) -> "Store":
    from turnlog.api import Store

    return Store(home, create=create)


def _print_version(wanted: bool) -> None:
    if wanted:
        out(f"turnlog {__version__}")
        raise typer.Exit


def _tools(given: str | None) -> str | None:
    if given not in (None, "none") and not set(given.split(",")) <= {"read", "code", "search"}:
        raise typer.BadParameter("give some of read,code,search with commas between, or none")
    return given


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
def run(
    prompt: Annotated[str, Argument(metavar="PROMPT", help="Your message, or - to read stdin.")],
    session: Annotated[
        str | None, Option(metavar="NAME", help="Start or continue this session. [default: new]")
    ] = None,
    attach: Annotated[
        list[str] | None, Option(metavar="FILE", help="A file or an image. Can be repeated.")
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="The model to ask for.")] = None,
    base_url: Annotated[
        str | None, Option(metavar="URL", help="Such as http://localhost:8080/v1.")
    ] = None,
    provider: Annotated[Literal["openai-chat"], Option(help="The wire format.")] = "openai-chat",
    endpoint: Annotated[
        str | None, Option(metavar="NAME", help="An endpoint that the configuration names.")
    ] = None,
    system: Annotated[str | None, Option(metavar="TEXT", help="The system prompt.")] = None,
    tools: Annotated[
        str | None,
        Option(
            metavar="LIST",
            callback=_tools,
            help="Some of read,code,search, or none. [default: all]",
        ),
    ] = None,
    policy: Annotated[
        Literal["automatic", "classic", "handle"] | None,
        Option(help="How files reach the model. [default: as configured, else automatic]"),
    ] = None,
    reader: Annotated[
        list[str] | None,
        Option(
            metavar="FILE=READER", help="Send one file by provider, text, search, code or handle."
        ),
    ] = None,
    receipt: Annotated[
        list[str] | None, Option(metavar="ID", help="A file from `turnlog stage`. Can be repeated.")
    ] = None,
    workspace: Annotated[
        Path | None, Option(metavar="DIR", help="A folder that tools may read in this turn.")
    ] = None,
    permissions: Annotated[
        Literal["read-only", "workspace-write"], Option(help="Whether code may change it.")
    ] = "read-only",
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="[default: TURNLOG_CONFIG, else config.toml in the home]"),
    ] = None,
    home: Home = None,
) -> None:
    """Send a message, and stream the reply.

    A session keeps its endpoint, model, system prompt, tools and policy until you give others.
    The key comes from OPENAI_API_KEY.
    """
    from turnlog.cli.choices import Choices, files_with_readers
    from turnlog.cli.turn import run_turn

    files = files_with_readers(attach or [], reader or [])
    text = sys.stdin.buffer.read().decode(errors="replace") if prompt == "-" else prompt
    given = Choices(
        model, base_url, endpoint, system, tools, policy, workspace, permissions, config
    )
    with _open(home, create=True) as store:
        run_turn(store, session, text, files, receipt or [], given)


@app.command()
def stage(session: Name, file: File, home: Home = None) -> None:
    """Store a file for a later message, and print its receipt."""
    with _open(home, create=True) as store, terminal.working(f"Staging {file}"):
        block = store.attach(file)
        receipt = store.session(session).stage(block)
    out(receipt.id)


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
        with _open(home) as store:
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

    with _open(home) as store:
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
    with _open(home) as store:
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

    with _open(home) as store:
        (out_json if json else print_diff)(store.diff(session, first, second))


@app.command()
def verify(
    session: Annotated[str | None, Argument(metavar="[SESSION]", help="[default: all]")] = None,
    home: Home = None,
    json: Json = False,
) -> None:
    """Check every event, object and request."""
    from turnlog.cli.reports import print_report

    with _open(home) as store, terminal.working("Verifying"):
        report = store.verify(session, progress=lambda n: terminal.status(f"Verified {n:,} events"))
    (out_json if json else print_report)(report)
    if not report.ok:
        raise typer.Exit(1)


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
    with _open(home) as store:
        made = store.fork(session, name, at=at)
    if json:
        out_json({"name": made.name, "forked_from": session, "forked_at": made.version - 1})
    else:
        note(f"Forked {session!r} after event {made.version - 1}.")
        out(terminal.one_line(made.name))


@app.command()
def rebuild(home: Home = None, json: Json = False) -> None:
    """Derive the index, snapshots and name links afresh."""
    with _open(home) as store, terminal.working("Rebuilding"):
        store.rebuild()
        sessions, objects = len(store.sessions()), len(store.attachments())
    if json:
        out_json({"sessions": sessions, "objects": objects})
    else:
        out(f"Rebuilt the index of {count(sessions, 'session')} and {count(objects, 'object')}.")
