"""One open session: its place in the log, its folds, and the I/O that its files need."""

from turnlog.session.handle import Session as Session
