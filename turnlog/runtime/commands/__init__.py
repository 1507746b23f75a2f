"""The commands that ship with turnlog. To add one, add a file and register it here."""

from turnlog.runtime.commands.compact import compact
from turnlog.runtime.commands.goal import goal
from turnlog.runtime.commands.model import model
from turnlog.runtime.commands.plan import plan
from turnlog.runtime.commands.registry import Command

BUILT_IN_COMMANDS = (
    Command("model", model, "[NAME | PROVIDER:NAME | ENDPOINT]  Show or change the model."),
    Command("compact", compact, "[FOCUS]  Replace the messages so far with a summary."),
    Command("plan", plan, "[TEXT | off]  Plan, without changing anything.", True),
    Command("goal", goal, "[OBJECTIVE | pause | resume | clear]  Work until it is done.", True),
)
