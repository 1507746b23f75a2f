"""Shared commits: writers that arrive while the disk is busy all ride the next sync."""

import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Work = TypeVar("Work")
Done = TypeVar("Done")


class _Ticket(Generic[Work, Done]):
    __slots__ = ("outcome", "pending", "work")

    outcome: Done | BaseException

    def __init__(self, work: Work) -> None:
        self.work = work
        self.pending = threading.Lock()
        self.pending.acquire()


class CommitQueue(Generic[Work, Done]):
    """Runs `commit` on one batch at a time. It returns a result or an exception for each item.

    A lone writer commits in its own thread and pays for no hand-over. Whatever queues up behind
    it goes to a thread that lives until the queue is empty, so no caller ever depends on another
    one staying alive, and none is kept to serve the rest.
    """

    def __init__(self, commit: Callable[[list[Work]], Sequence[Done | BaseException]]) -> None:
        self._commit = commit
        self._mutex = threading.Lock()
        self._queue: list[_Ticket[Work, Done]] = []
        self._busy = False

    def submit(self, work: Work) -> Done:
        """Block until `work` is durable. If the wait is interrupted it may still be committed."""
        ticket = _Ticket[Work, Done](work)
        with self._mutex:
            alone, self._busy = not self._busy, True
            if not alone:
                self._queue.append(ticket)
        if alone:
            try:
                ticket.outcome = self._commit([work])[0]
            finally:
                if batch := self._next_batch():
                    threading.Thread(target=self._drain, args=(batch,), name="commits").start()
        else:
            ticket.pending.acquire()
        if isinstance(ticket.outcome, BaseException):
            raise ticket.outcome
        return ticket.outcome

    def _next_batch(self) -> list[_Ticket[Work, Done]]:
        with self._mutex:
            batch, self._queue = self._queue, []
            self._busy = bool(batch)
        return batch

    def _drain(self, batch: list[_Ticket[Work, Done]]) -> None:
        while batch:
            try:
                outcomes = self._commit([ticket.work for ticket in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            for ticket, outcome in zip(batch, outcomes, strict=True):
                ticket.outcome = outcome
                ticket.pending.release()
            batch = self._next_batch()
