"""The host: an HTTP API over a store and its agents, and the page that uses it."""
