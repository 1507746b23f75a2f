"""Rebuild, compare and verify past requests, from the log and the objects alone."""
