"""Which columns may be blamed for failures. One that follows from the verdict or the reply only echoes them."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from evalbatch.analysis.database.written_rules import as_list, stored_column
from evalbatch.store.manifest import Manifest

# Logs and providers use these names for what they say about the reply.
_ABOUT_THE_REPLY = re.compile(
    r"(?i)reply|outcome|error|refusal|last_role|messages|tool_calls|(finish|stop)_?reason"
    r"|(output|completion|candidates|reasoning|total)_?token(s|_?count)"
    r"|passed|(max_)?points|rule_.+|prediction|predicted(_.+)?"
)
# Such a column may be an earlier grader's verdict, and is taken for one if it agrees with the rule's.
LIKE_A_VERDICT = re.compile(r"(?i)correct|success|pass|fail|valid|verdict|grade|score|error|status|result|(\b|_)ok\b")


class Suspects:
    """A column, or a member of one, goes by its dotted path, as in `meta.sdk`."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._input = manifest.suite.get("input") or {}
        self._names = {column.stored_as: column.name for column in manifest.columns}

    def columns(self) -> list[str]:
        """The declared segments come first, so that they win over a column that says the same."""
        stored = [*self.manifest.segments.values(), *self._names, "source_file"]
        cases = {self._input.get("case"), self._input.get("id")} - set(self.manifest.segments)
        return [name for name in dict.fromkeys(stored) if name not in cases and not self.follows_from_reply(name)]

    def follows_from_reply(self, path: str) -> bool:
        replies = [*as_list(self._input.get("reply")), *self.manifest.suite.get("extract", {})]
        return any(
            _ABOUT_THE_REPLY.fullmatch(self._names.get(source, source).rpartition(".")[2])
            or any(_is_within(source, reply) for reply in replies)
            for source in self._sources(path)
        )

    def is_checked_by(self, rule: str | None, path: str) -> bool:
        """A rule on `latency_ms` fails where that is high, which explains nothing. None is any rule."""
        checked = (each for name, paths in self._checked.items() if rule in (None, name) for each in paths)
        return any(_is_within(source, each) for each in checked for source in self._sources(path))

    @cached_property
    def _checked(self) -> dict[str, set[str]]:
        return {
            rule.name: {source for column in self._columns_checked(written) for source in self._sources(column)}
            for rule, written in zip(self.manifest.rules, self.manifest.suite["rules"], strict=True)
        }

    def _columns_checked(self, check: dict[str, Any]) -> Iterator[str]:
        if check.get("column") and (column := stored_column(self.manifest, check["column"])):
            yield column
        named = self._named_in(check["sql"]) if check["check"] == "expr" else set()
        # Beside the reply, the other columns of an expression are what is expected of it.
        if not any(map(self.follows_from_reply, named)):
            yield from named
        for inner in as_list(check.get("of")) if check["check"] in ("all", "any", "not") else ():
            yield from self._columns_checked(inner)

    def _sources(self, path: str) -> set[str]:
        """The path itself, and all that it was lifted or derived from."""
        found, pending = set(), {path}
        while pending:
            found |= pending
            lifted = (each for name in pending for each in as_list((self._input.get("columns") or {}).get(name)))
            derived = (self._named_in(self.manifest.suite.get("derive", {}).get(name, "")) for name in pending)
            pending = set(lifted).union(*derived) - found
        return found

    def _named_in(self, sql: str) -> set[str]:
        """The columns that SQL names. A function of the same name counts too, which errs on the safe side."""
        names = re.findall(r"""'[^']*'|"([^"]+)"|(\w+)""", sql)
        replies = as_list(self._input.get("reply"))
        columns = ("reply" if name in replies else stored_column(self.manifest, name) for name in map("".join, names))
        return set(filter(None, columns))


def _is_within(path: str, outer: str) -> bool:
    return path == outer or path.startswith((f"{outer}.", f"{outer}["))
