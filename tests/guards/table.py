"""The guards that `table.toml` lists."""

from pathlib import Path

import msgspec

ROOT = Path(__file__).parents[2]


class Guard(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    file: str
    old: str
    new: str
    test: str

    def removed(self):
        """The file's source without this guard."""
        source = (ROOT / self.file).read_text()
        if (count := source.count(self.old)) != 1:
            raise LookupError(f"{self.file} has {self.old!r} {count} times. Update table.toml.")
        return source.replace(self.old, self.new)


_TABLE = msgspec.toml.decode(
    Path(__file__).with_name("table.toml").read_bytes(), type=dict[str, list[Guard]]
)
GUARDS = [(failure, guard) for failure, guards in _TABLE.items() for guard in guards]
