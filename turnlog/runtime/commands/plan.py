from turnlog.runtime.commands.registry import Answer, Invocation
from turnlog.sessions.control_events import PlanMode


def plan(call: Invocation) -> Answer:
    if call.text.lower() == "off":
        call.refuse_attachments("/plan off")
        return Answer("Plan mode is off.", (PlanMode(False),))
    steer = [call.message(call.text, "steer")] if call.text or call.attachments else []
    return Answer("Plan mode is on. Leave it with /plan off.", (PlanMode(True), *steer))
