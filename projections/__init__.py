"""Folds over the log: what the model sees, what people see, and the bytes of each request."""
