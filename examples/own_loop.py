"""Use the store without the runtime: append your own messages, and send the requests yourself.

It prints:

    It is 12:00.
    both requests rebuild exactly: True
"""

import json
import tempfile

from turnlog import Request, Store, ToolResult, ToolSpec, read_reply

CLOCK = ToolSpec("clock", "The time of day.", {"type": "object", "properties": {}})
sent = []


def post(request: Request) -> str:
    """Stands for your HTTP client, which would post `request.body` to `request.url`."""
    sent.append(request.body)
    last = json.loads(request.body)["messages"][-1]
    if last["role"] == "tool":
        message = {"content": f"It is {last['content']}."}
    else:
        message = {"tool_calls": [{"id": "1", "function": {"name": "clock", "arguments": "{}"}}]}
    return json.dumps({"choices": [{"message": message}]})


with tempfile.TemporaryDirectory() as home:
    with Store(home) as store:
        session = store.session("chat")
        session.configure(model="my-model", tools=[CLOCK], options={"stream": False})
        session.say("What time is it?", key="message-1")  # With a key, a retry is logged once.
        while True:
            reply = read_reply(post(session.log_request()))
            session.append(reply)
            if not reply.calls:
                break
            for call in reply.calls:
                session.append(ToolResult.of(call.id, "12:00"))
        print(reply.text)

    with Store(home) as store:
        rebuilt = [store.request("chat", number).body for number in (1, 2)]
        print("both requests rebuild exactly:", rebuilt == sent)
