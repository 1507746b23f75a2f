"""Folds over what other programs' agents sent and kept."""
