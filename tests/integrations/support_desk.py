"""A program on the Agents SDK, with a tool and a handoff."""

import asyncio

import httpx2
from agents import Agent, OpenAIResponsesModel, RunConfig, Runner, function_tool

from tests.formats import Say, use
from tests.integrations.sdks import client_of


def script(answer="You owe 42."):
    return [use("transfer_to_billing"), use("balance", account="A-1"), Say(answer, thinking="")]


def converse(through, origin, session, message, stream=False, owed="42", kind=OpenAIResponsesModel):
    @function_tool
    def balance(account: str) -> str:
        """What an account owes."""
        return owed

    async def main():
        async with httpx2.AsyncClient(transport=through) as http:
            model = kind("m", client_of("responses", http, origin))
            billing = Agent("billing", instructions="Do sums.", model=model, tools=[balance])
            triage = Agent("triage", instructions="Pass it on.", model=model, handoffs=[billing])
            options = {"session": session, "run_config": RunConfig(tracing_disabled=True)}
            if not stream:
                return await Runner.run(triage, message, **options)
            result = Runner.run_streamed(triage, message, **options)
            async for _ in result.stream_events():
                pass
            return result

    return asyncio.run(main())
