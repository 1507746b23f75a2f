"""What the model is told in plan mode, and while it pursues a goal."""

from msgspec.structs import replace

from turnlog.projections.control import Control
from turnlog.sessions.blocks import TextBlock
from turnlog.sessions.control_events import Goal
from turnlog.sessions.events import Event, Notice, UserMessage

MAX_ROUNDS = 10
"""After this many without a report, a goal is paused."""

REFUSED_IN_PLAN = "plan mode is on, so tools that change anything are refused. Write the plan."

_PLAN = {
    True: "[Plan mode is on. Look into the task and propose a plan, but change nothing. Tools that "
    "change anything outside the sandbox will be refused.]",
    False: "[Plan mode is off. You may make changes again.]",
}


def notices(control: Control) -> list[Event]:
    changed = control.plan != control.plan_told
    return [Notice((TextBlock(_PLAN[control.plan]),), control.plan)] if changed else []


def goal_prompt(objective: str) -> str:
    # A tool for the report would change the tool set, and so break the prefix.
    return (
        f"Work towards this goal: {objective}\n\nWhen it is achieved, end your reply with "
        "[goal: done]. If you cannot go on without help, say why and end with [goal: blocked]. "
        "Otherwise you will be asked to continue."
    )


def next_round(goal: Goal | None) -> list[Event]:
    if goal is None or goal.status != "active":
        return []
    if goal.rounds >= MAX_ROUNDS:
        return [replace(goal, status="paused")]
    rounds = goal.rounds + 1
    prompt = f"[Round {rounds} of at most {MAX_ROUNDS}.] {goal_prompt(goal.objective)}"
    return [replace(goal, rounds=rounds), replace(UserMessage.of(prompt), sources=goal.sources)]
