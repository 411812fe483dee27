"""What a log format is, and what a suite asks of one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalbatch.logs.entry import Entry
from evalbatch.logs.messages import Roles

Record = dict[str, Any]


@dataclass(frozen=True)
class Wanted:
    """What a suite needs beside the standard columns. The rest of a record is dropped as soon as it is read."""

    keys: frozenset[str] = frozenset()  # of the record's own
    every_key: bool = False
    paths: Sequence[str] = ()  # into the record
    requests: bool = False
    tools: bool = False
    # The settings of these names under `input`. `group_by` lists the paths that may hold a record's group.
    group_by: Sequence[str] = ()
    messages: str | None = None
    roles: Roles = field(default_factory=dict)
    tool_error: str | None = None

    @property
    def own_keys(self) -> bool:
        return bool(self.every_key or self.keys or self.paths)


@dataclass(frozen=True)
class LogFormat:
    name: str
    # From a record to its entries. It raises `NotUnderstood` for one that is unreadable.
    read: Callable[[Record, Wanted], Sequence[Entry]]
    # `init` takes a record for this format if it has all the top-level keys of one of these sets.
    signs: Sequence[set[str]] = ()
    # A regex for the files in an export's folder that hold no replies.
    not_replies: str | None = None
    # The defaults of `input.records`, for the documents that have that path, and of `input.unique`.
    records: str | None = None
    unique: Sequence[str] = ()
    # The keys that hold objects, which a CSV file has as text.
    nested: Sequence[str] = ()
    # Whether one call may be told by several entries, which name their `span` and its `parent`.
    has_spans: bool = False
    # Whether all of a record's own keys become columns, and not only those that the suite names.
    keeps_every_key: bool = False
    # For speed, the commonest records are decoded with a type for one key. `read` may then find that type there,
    # and sees no other keys but `beside_typed` and those that the suite wants.
    typed: Mapping[str, Any] = field(default_factory=dict)
    beside_typed: Sequence[str] = ()
