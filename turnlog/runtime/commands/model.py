from turnlog.errors import CommandRefusedError, ConfigError, InvalidArgumentError
from turnlog.runtime.commands.registry import Answer, Invocation
from turnlog.sessions.control_events import ModelChosen


def model(call: Invocation) -> Answer:
    agent, chosen = call.agent, call.state.model
    if call.text:
        earlier = (
            chosen if chosen and chosen.instead_of == agent.model.name else ModelChosen("", "")
        )
        at = earlier.choice if agent.moves(call.session, earlier.choice) else earlier.at
        chosen = ModelChosen(call.text, agent.model.name, at)
    try:
        now = agent.model_in(call.session.home, chosen)
    except (ConfigError, InvalidArgumentError) as error:
        raise CommandRefusedError(f"cannot use that model: {error}") from error
    events = (chosen,) if chosen and call.text else ()
    return Answer(f"The model is {now.name}, by {now.provider} at {now.base_url}.", events)
