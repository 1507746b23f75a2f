"""What `verify` checks of a session and of a store, and what it reports."""
