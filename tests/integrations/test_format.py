import base64
import json

import httpx2

from tests.independent_verifier import verify_bundle
from tests.samples import picture
from turnlog.integrations.http import RecordingTransport


def test_the_format_page_is_enough_to_rebuild_recorded_requests(store, tmp_path):
    files = [
        encode(picture() + b"\xff" * 9) for encode in (base64.b64encode, base64.urlsafe_b64encode)
    ]
    history, bodies = (
        [{"role": "user", "data": file.decode()} for file in files],
        [bytes(range(256))],
    )
    for turn in range(60):
        history.append({"role": "user", "content": f"the message of turn {turn}"})
        system = {"role": "system", "content": f"It is now {turn} o'clock."}
        bodies.append(json.dumps({"messages": [system, *history]}).encode())
    provider = httpx2.MockTransport(lambda _: httpx2.Response(200))
    with httpx2.Client(transport=RecordingTransport(store, "s", provider)) as client:
        for body in bodies:
            client.post("http://localhost/v1/chat/completions", content=body)
    store.export("s", tmp_path / "bundle")
    assert verify_bundle(tmp_path / "bundle") == {"s": bodies}
