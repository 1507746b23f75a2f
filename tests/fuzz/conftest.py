"""Seeded by default. TURNLOG_TEST_FUZZ=N makes N times the rounds from a new seed."""

import os
import random
import secrets

import pytest

from tests.fuzz.caps import capped

SCALE = int(os.environ.get("TURNLOG_TEST_FUZZ", 0))
SEED = os.environ.get("TURNLOG_TEST_SEED") or (secrets.token_hex(4) if SCALE else "0")


@pytest.fixture
def fuzz():
    """Calls `attempt` with a new generator in each round, and gives the outcomes that it named.

    A test checks those, since mutations that were all refused, or all harmless, would show little.
    """

    def fuzz(rounds, attempt):
        outcomes = set()
        for number in range(rounds * (SCALE or 1)):
            try:
                with capped():
                    outcomes.add(attempt(random.Random(f"{SEED}/{number}")))
            except BaseException as error:
                error.add_note(f"Round {number} of TURNLOG_TEST_SEED={SEED}")
                raise
        return outcomes

    return fuzz
