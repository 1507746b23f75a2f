from turnlog.errors import CommandRefusedError
from turnlog.runtime.commands.registry import Answer, Invocation
from turnlog.sessions.control_events import CompactionAsked


def compact(call: Invocation) -> Answer:
    if call.session.context.cut(0, force=True) is None:
        raise CommandRefusedError("there is nothing to compact yet")
    return Answer("Compacting.", (CompactionAsked(call.text),))
