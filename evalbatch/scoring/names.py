"""What a name in the suite refers to, and what each kept column is called in the results."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from evalbatch.errors import InputError, choices_hint
from evalbatch.suite import Suite
from evalbatch.suite.model import RESULT_COLUMNS
from evalbatch.values.paths import parse_path

CORE_COLUMNS = ("id", "case_id", "reply", "outcome", "source_file", "source_line")
# The position of the first rule that a blocking rule kept from looking at the row.
BLOCKED_FROM = "_blocked_from"
HAS_REPLY = "_has_reply"
# Joins a stored row to its failures, and ascends in the input's order. No user's column starts with `$`.
ROW_KEY = "$row"
# Where the input has too many keys for each to be a column, the rare ones are stored in this one, as an object.
OTHER_KEYS = "$other_keys"


def verdict_column(rule: str) -> str:
    return f"rule_{rule}"


def score_column(rule: str) -> str:
    return f"score_{rule}"


def fields_column(rule: str) -> str:
    """Hidden: for a `fields` rule, each leaf that it compared and whether that was right."""
    return f"_fields_{rule}"


class Source(NamedTuple):
    origin: Literal["core", "input", "expected", "extract", "derive"]
    name: str


class ColumnNames:
    def __init__(self, suite: Suite, expected: Collection[str]) -> None:
        self.suite, self.expected = suite, list(expected)
        self._reply_paths = suite.input.reply_paths
        self._made = {name: Source("extract", name) for name in suite.extract}
        self._made |= {name: Source("derive", name) for name in suite.derive}

    def resolve(self, name: str) -> Source:
        """This depends on the suite and the expectations alone, so it is the same for every batch."""
        if name in self.expected:
            return Source("expected", name)
        if name in CORE_COLUMNS:
            return Source("core", name)
        if name in self._reply_paths:
            return Source("core", "reply")
        if name in self._made:
            return self._made[name]
        if (bare := name.removeprefix("expected_")) in self.expected:
            return Source("expected", bare)
        if (bare := name.removeprefix("input_")) != name and (
            bare in (*self.expected, *self._made) or bare in RESULT_COLUMNS
        ):
            if self.suite.generate and bare in CORE_COLUMNS and bare not in self.expected:
                return Source("input", name)  # `generate` has renamed the case's column already
            if bare in self._reply_paths:
                return Source("core", "reply")
            return Source("core" if bare == "id" and self.suite.input.id in (None, "id") else "input", bare)
        return Source("input", name)

    def refuse_ambiguous(self, inputs: Collection[str]) -> None:
        for name in self.suite.references:
            source = self.resolve(name)
            in_core = name in (*CORE_COLUMNS, *self._reply_paths)
            also_input = name in inputs or (source.origin == "expected" and in_core)
            if source.origin == "expected" and also_input:
                raise InputError(
                    f"Both the input and the expectations have a column '{name}'."
                    f" In the suite, write input_{name} or expected_{source.name}."
                )
            if source == ("core", name) and name in inputs and self._could_mean_the_inputs(name):
                raise InputError(
                    f"The input has its own column '{name}', and so has every run. For the input's, write input_{name}."
                    f" For the run's, give the input's another name: `input.columns: {{own_{name}: {name}}}`."
                )
            if name in self._made and (also_input or source.origin == "expected"):
                block = self._made[name].origin
                raise InputError(
                    f"'{name}' is both a column and a name in `{block}`, and the suite refers to it."
                    f" Rename it in `{block}`."
                )

    def _could_mean_the_inputs(self, name: str) -> bool:
        if name in self.suite.input.column_paths or f"input_{name}" in self.suite.references:
            return False
        # In SQL, `reply` is plainly the reply; as an expected value it would be compared with itself.
        return name != "reply" or any(name in rule.expected_columns() for rule in self.suite.rules)

    def required_paths(self, found: Collection[str]) -> list[list[str]]:
        """The paths under `input` that some record must have, each with its alternatives."""
        source, optional = self.suite.input, set(self.suite.input.optional)
        lifted = [paths for name, paths in source.columns.items() if optional.isdisjoint([name, *paths])]
        if self.suite.generate and "repeat" in found:
            return lifted  # generated rows have the standard names
        keys = [[path] for path in (source.id, source.case) if path and path not in optional]
        return [*([source.reply_paths] if self._needs_replies() else []), *keys, *lifted]

    def _needs_replies(self) -> bool:
        """A suite that only checks other columns, such as retrieved ids, can do without."""
        suite = self.suite
        if suite.input.reply or suite.input.log_format or suite.extract or not suite.rules:
            return True
        checks = [leaf for rule in suite.rules for leaf in rule.leaves()]
        reads_them = any(check.reads_reply(target) or check.reads_whole_row() for check, target in checks)
        return reads_them or "reply" in suite.references

    def refuse_unknown(self, required: Iterable[list[str]], found: Collection[str], hint: str = "") -> None:
        """Every column that the suite names must be in some record, unless `input.optional` lists it."""
        settings = self.suite.input
        named = [source.name for source in map(self.resolve, self.suite.references) if source.origin == "input"]
        named += [name for name in settings.keep or () if self.resolve(name).origin == "input"]
        excused = {*settings.columns, *(source.name for source in self._optional())}
        for paths in [*required, *([name] for name in named if name not in excused)]:
            if any(path in found for path in paths):
                continue
            is_reply = paths == self._reply_paths
            remedy = " Name the column that holds the replies in `input.reply`." if is_reply else ""
            columns = choices_hint(
                paths[0], dict.fromkeys([*found, *settings.columns, *self.expected]), "columns found"
            )
            allow = "" if is_reply else " If it may be absent, list it in `input.optional`."
            spelled = " or ".join(f"'{path}'" for path in paths)
            raise InputError(
                f"The suite names the column {spelled}, and no record has it.{remedy} {columns}{hint}{allow}"
            )

    def _optional(self) -> list[Source]:
        return [source for source in map(self.resolve, self.suite.input.optional) if source.origin == "input"]

    def stored(self, inputs: Iterable[str], everything: bool = False) -> dict[Source, str]:
        """The kept columns in order, each with its name in the results. SQL ignores case, so this does too."""
        suite = self.suite
        keep = None if everything else suite.input.keep
        named = {self.resolve(name) for name in suite.references}
        wanted = {*(keep or ()), *suite.input.columns, suite.input.case, *(["repeat"] if suite.generate else [])}
        sources = [
            Source("input", name) for name in inputs if keep is None or name in wanted or Source("input", name) in named
        ]
        # An optional column is stored even if no record has it, so that metrics and queries find it in every run.
        sources += [
            source
            for source in dict.fromkeys(self._optional())
            if source not in sources and (source in named or len(parse_path(source.name)) == 1)
        ]
        sources += [Source("expected", name) for name in self.expected]
        per_rule = [column(rule.name) for rule in suite.rules for column in (verdict_column, fields_column)]
        per_rule += [score_column(rule.name) for rule in suite.rules if rule.check.gives_score()]
        taken = {name.lower() for name in (*RESULT_COLUMNS, *per_rule, BLOCKED_FROM, HAS_REPLY, *self._made)}
        names = {}
        for source in sources:
            name = "other_keys" if source.name == OTHER_KEYS else source.name.replace("\0", "\\0")
            # Polars reads `*` and `^...$` as patterns.
            while name.lower() in taken or name in ("", "*") or name.startswith(("^", "$")):
                name = f"{source.origin}_{name}"
            taken.add(name.lower())
            names[source] = name
        return names | {source: name for name, source in self._made.items()}
