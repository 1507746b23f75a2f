"""A forged recipe, whose hashes are all right, gives the body that was sent or a `DamageError`."""

from copy import deepcopy

import msgpack

from tests.fuzz.mutations import NUMBERS, VALUES, mutated, mutated_bytes
from tests.replay.forgery import content, plain, rechain, store_events, stored_events
from tests.samples import picture
from turnlog import AssistantMessage, errors

RUNS = [[first, count] for first in NUMBERS[:6] for count in (0, 1, 3, 2**62)]


def forge(rng, event, strangers):
    at = rng.randrange(2, len(event.parts))
    piece = content(event.parts[at])
    match rng.randrange(5):
        case 0:
            recipe = mutated(rng, event.payload["recipe"], RUNS)
            event.payload = event.payload | {"recipe": recipe}
        case 1:
            event.parts[at] = plain(mutated_bytes(rng, piece))
        case 2:
            runs = rng.choices(RUNS, k=rng.randint(1, 3))
            event.parts[at] = plain(msgpack.packb([*msgpack.unpackb(piece), runs]))
        case 3:
            deep = b"\x91" * rng.choice([1, 50_000]) + b"\0"
            event.parts[at] = plain(b"\x94" + piece[1:] + b"\x90" + deep)
        case _:
            event.parts[at] = plain(msgpack.packb(mutated(rng, msgpack.unpackb(piece), strangers)))


def test_a_request_never_rebuilds_to_other_bytes(fuzz, home, store, session):
    files, bodies = [store.attach(picture()), store.attach("é\n".encode() * 9, "a.txt")], []
    for attach in (files, []):
        session.say("A question of some length.", attach)
        bodies.append(session.log_request().body)
        session.append(AssistantMessage.of("An answer of some length."))
    events = stored_events(home)
    strangers = [*VALUES, b"", *([version, 0, 2**62] for version in (0, 1, 3, 6, 99))]
    for object_id in (*(file.attachment_id for file in files), f"sha256:{'0' * 64}"):
        strangers += [{"object": object_id, **more} for more in ({"text": 1}, {"form": "raw"})]

    def attempt(rng):
        forged = deepcopy(events)
        forge(rng, rng.choice([e for e in forged if e.type == "request/sent"]), strangers)
        store_events(home, rechain(forged))
        report = store.verify("s")
        try:
            assert [store.request("s", number).body for number in (1, 2)] == bodies
        except (errors.DamageError, errors.NewerFormatError):
            assert not report.ok or report.skipped
            return "refused"
        return "rebuilt"

    assert fuzz(200, attempt) == {"rebuilt", "refused"}
