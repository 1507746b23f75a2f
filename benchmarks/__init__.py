"""Benchmarks against the OpenAI Agents SDK. Run them with `scripts/bench`."""
