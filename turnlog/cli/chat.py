"""`turnlog chat`: a conversation at a prompt."""

import os
import shlex
from contextlib import suppress

from turnlog.cli.conversation import Conversation
from turnlog.cli.envelope import Envelope
from turnlog.cli.terminal import note
from turnlog.errors import AttachmentError, TurnlogError

_OWN_COMMANDS = {
    "attach": "[FILE]...  Add files to the next message. With none, drop them all.",
    "resume": " Finish an interrupted turn, and the queue.",
    "help": " Show this list.",
    "quit": " Leave. So does Ctrl-D. Ctrl-C cancels a reply.",
}


def run_chat(conversation: Conversation) -> None:
    with suppress(ImportError):
        import readline  # Importing it gives input() editing and history.

        readline.parse_and_bind("set enable-bracketed-paste on")  # Pasted lines are one message.

    note(f"Talking to {conversation.agent.model.name}. /help lists the commands.")
    files: list[str] = []
    while True:
        session = conversation.session
        version = session.version if session else 0
        try:
            line = input(f"[{len(files)} attached] > " if files else "> ").strip()
            word, _, rest = line.partition(" ")
            if word in ("/quit", "/exit"):
                return None
            if word == "/help":
                commands = {name: c.help for name, c in conversation.agent.commands.items()}
                note("\n".join(f"/{n} {text}" for n, text in (commands | _OWN_COMMANDS).items()))
            elif word == "/attach":
                files = [*files, *_files(rest)] if rest else []
            elif word == "/resume":
                conversation.resume()
            elif line:
                conversation.send(Envelope.of(line if line != "-" else "- ", files))
                files = []
        except EOFError:
            return note("")
        except (TurnlogError, KeyboardInterrupt) as error:
            note(f"turnlog: {error}" if isinstance(error, TurnlogError) else "\nCancelled.")
            if _was_logged(conversation, version):  # A refusal keeps the files for another try.
                files = []


def _files(words: str) -> list[str]:
    try:
        files = [os.path.expanduser(word) for word in shlex.split(words)]
    except ValueError as error:
        raise AttachmentError(f"cannot read that list of files: {error}") from error
    if missing := [file for file in files if not os.path.isfile(file)]:
        raise AttachmentError(f"there is no file {missing[0]}")
    return files


def _was_logged(conversation: Conversation, after: int) -> bool:
    entries = conversation.session.transcript(after) if conversation.session else ()
    return any(entry.type in ("user/message", "inbox/added") for entry in entries)
