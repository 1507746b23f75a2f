"""Which streams go on from which: forks, subagents, and the claims that name them."""

from collections import defaultdict
from collections.abc import Iterable

from turnlog.attachments.index import Index
from turnlog.projections.following import follow
from turnlog.sessions.events import SessionClaimed, SessionStarted
from turnlog.sessions.log import CATALOG, Log
from turnlog.sessions.records import Record

PREFIX = b"lineage/"


class Lineage:
    """As of when it was made. It holds no name, so an erasure leaves its index alone."""

    def __init__(self, log: Log, index: Index) -> None:
        self._log = log
        self.claims: dict[str, int] = {}
        """The version of each stream's claim in the catalog."""
        self.forks: dict[str, dict[str, int]] = defaultdict(dict)
        """For each stream, those forked from it, and the last version that each inherits."""
        self.children: dict[str, list[str]] = defaultdict(list)
        self.forked_from: dict[str, str] = {}
        self.child_of: dict[str, str] = {}
        for key, value in _followed(log, index, PREFIX).items():
            match key.decode().split("/")[1:]:
                case ["claim", stream]:
                    self.claims[stream] = int(value)
                case ["fork", parent, stream]:
                    self.forks[parent][stream], self.forked_from[stream] = int(value), parent
                case ["child", parent, stream]:
                    self.children[parent].append(stream)
                    self.child_of[stream] = parent

    def name(self, stream: str) -> str | None:
        """None if it was erased, or came in only as the ancestor of an imported session."""
        return _name(self._log, self.claims[stream]) if stream in self.claims else None

    def heirs(self, stream: str, version: int) -> set[str]:
        """The other streams whose history includes this event."""
        direct = [fork for fork, last in self.forks[stream].items() if last >= version]
        return self._reached(direct, self.forks)

    def family(self, streams: Iterable[str]) -> set[str]:
        """These, with their forks and subagents, and theirs in turn."""
        return self._reached(streams, self.forks, self.children)

    def with_children(self, streams: Iterable[str]) -> set[str]:
        return self._reached(streams, self.children)

    def with_elders(self, streams: Iterable[str]) -> set[str]:
        """These, those that they come from, and the subagents of any of them."""
        links = self.forked_from, self.child_of
        upward = ({stream: [parent] for stream, parent in link.items()} for link in links)
        return self._reached(streams, self.children, *upward)

    @staticmethod
    def _reached(
        streams: Iterable[str], *links: dict[str, dict[str, int]] | dict[str, list[str]]
    ) -> set[str]:
        found, waiting = set(), list(streams)
        while waiting:
            if (stream := waiting.pop()) not in found:
                found.add(stream)
                waiting += [other for link in links for other in link.get(stream, ())]
        return found


def name_of(log: Log, index: Index, stream: str) -> str | None:
    """`Lineage.name`, at a cost that does not grow with the store."""
    key = PREFIX + f"claim/{stream}".encode()
    version = _followed(log, index, key).get(key)
    return _name(log, int(version)) if version else None


def _name(log: Log, version: int) -> str | None:
    claim = log.record(CATALOG, version).event
    return claim.name if isinstance(claim, SessionClaimed) else None


def _followed(log: Log, index: Index, wanted: bytes) -> dict[bytes, bytes]:
    types = [SessionClaimed.type, SessionStarted.type]
    return follow(log, index, b"lineage", _entries, wanted, types, skip_damage=True)


def _entries(record: Record) -> dict[bytes, bytes]:
    found = {}
    if isinstance(event := record.event, SessionClaimed):
        found[f"claim/{event.stream}"] = record.version
    if parent := record.header.parent:
        found[f"fork/{parent.stream}/{record.stream}"] = parent.version
    if isinstance(event, SessionStarted) and event.child_of:
        found[f"child/{event.child_of}/{record.stream}"] = 0
    return {PREFIX + key.encode(): b"%d" % value for key, value in found.items()}
