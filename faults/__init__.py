"""Commands that break a local home on purpose, and check that its promises hold."""
