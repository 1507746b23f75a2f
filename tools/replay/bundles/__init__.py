"""One session in one file, with its proofs: writing, reading, checking and importing it."""
