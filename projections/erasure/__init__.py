"""What an erasure takes from a history, and what it leaves."""
