"""The Merkle tree over a store's events, and its signed checkpoints."""
