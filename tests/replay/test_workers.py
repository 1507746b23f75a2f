import pytest

from tests.replay.forgery import changes, store_events, stored_events
from turnlog import UserMessage
from turnlog.replay.checks import workers


@pytest.mark.parametrize("session_name", [None, "s"])
@pytest.mark.parametrize("damage", [None, "blank part 0 at user/message 3"])
def test_workers_give_the_report_that_one_process_does(
    home, small, monkeypatch, session_name, damage
):
    small.session("z").append(*[UserMessage.of("more")] * 12)
    events = stored_events(home)
    if damage:
        store_events(home, next(after for change, _, after in changes(events) if change == damage))
    else:
        for name, version in (("z", 2), ("z", 3), ("s", 7), ("f", 8)):
            small.erase(name, messages=[version])
    alone = small.verify(session_name)
    assert alone.ok == (damage is None)

    started, shares = [], workers._shares
    monkeypatch.setattr(workers, "MIN_EVENTS", 0)
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(workers, "_shares", lambda *given: started.append(1) or shares(*given))
    assert small.verify(session_name) == alone
    assert started
