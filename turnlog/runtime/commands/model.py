from turnlog.errors import CommandRefusedError, ConfigError, InvalidArgumentError
from turnlog.runtime.commands.registry import Answer, Invocation
from turnlog.sessions.control_events import ModelChosen


def model(call: Invocation) -> Answer:
    own, chosen = call.agent.model, call.state.model
    choice = call.text or (chosen.choice if chosen and chosen.instead_of == own.name else "")
    try:
        now = call.agent.model_for(call.session, choice) if choice else own
    except (ConfigError, InvalidArgumentError) as error:
        raise CommandRefusedError(f"cannot use {choice!r}: {error}") from error
    events = (ModelChosen(call.text, own.name),) if call.text else ()
    return Answer(f"The model is {now.name}, by {now.provider} at {now.base_url}.", events)
