from msgspec.structs import replace

from turnlog.errors import CommandRefusedError
from turnlog.runtime.commands.registry import Answer, Invocation
from turnlog.runtime.modes import MAX_ROUNDS, goal_prompt
from turnlog.sessions.control_events import Goal, GoalStatus

_CONTROLS: dict[str, GoalStatus] = {"pause": "paused", "resume": "active", "clear": "cleared"}


def goal(call: Invocation) -> Answer:
    word, current = call.text.lower(), call.state.goal
    if word and word not in _CONTROLS:
        objective = call.text.removeprefix("edit ").strip() if current else call.text
        done = "The goal is changed." if current else "The goal is set."
        message = call.message(goal_prompt(objective))
        return Answer(done, (Goal(objective, submission=message.id), message))
    call.refuse_attachments(f"/goal {word}".rstrip())
    if current is None:
        if word:
            raise CommandRefusedError(f"there is no goal to {word}")
        return Answer("There is no goal. Set one with /goal OBJECTIVE.")
    if not word:
        rounds = f"round {current.rounds} of {MAX_ROUNDS}"
        return Answer(f"The goal is {current.status}, at {rounds}: {current.objective}")
    changed = replace(
        current, status=_CONTROLS[word], rounds=0 if word == "resume" else current.rounds
    )
    return Answer(f"The goal is {changed.status}.", (changed,))
