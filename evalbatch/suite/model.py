"""The whole suite, and the checks that span its blocks."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from evalbatch.checks.base.user_code import describe_function
from evalbatch.errors import without_passwords
from evalbatch.hashes import data_hash, text_hash
from evalbatch.options import NOT_EMPTY, DerivedSql, JsonPath, NameList, Options, Steps, problem_at, suite_folder
from evalbatch.suite.blocks import Corrector, ScorecardFile
from evalbatch.suite.gate import Gate, check_gate_names
from evalbatch.suite.generate import Generate
from evalbatch.suite.input import ExpectationsFile, Input
from evalbatch.suite.rule import Rule
from evalbatch.suite.slips import refuse_slips
from evalbatch.values.plain import plain

# Columns of every run. An input column of such a name is stored with a prefix.
RESULT_COLUMNS = (
    "run",
    "id",
    "case_id",
    "reply",
    "outcome",
    "points",
    "max_points",
    "passed",
    "source_file",
    "source_line",
)
StoreLevel = Literal["all", "failures", "verdicts", "counts"]  # each keeps less than the one before


def _without_passwords(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_passwords(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_passwords, value))
    return without_passwords(value) if isinstance(value, str) else value


class Suite(Options):
    """An evalbatch suite: where the replies are, and the rules that they must meet."""

    name: Annotated[str, NOT_EMPTY] = "suite"
    description: str | None = None
    input: Input = Field(default_factory=Input)
    expectations: ExpectationsFile | None = None
    segments: NameList = Field(default_factory=list)
    prepare: Steps = Field(default_factory=list)
    extract: dict[str, JsonPath] = Field(default_factory=dict)
    derive: dict[str, DerivedSql] = Field(default_factory=dict)
    show: NameList = Field(default_factory=list)
    store: StoreLevel = "all"
    rules: Annotated[list[Rule], NOT_EMPTY]
    metrics: dict[str, str] = Field(default_factory=dict)
    gates: list[Gate] = Field(default_factory=list)
    generate: Generate | None = None
    scorecard: ScorecardFile | None = None
    correctors: list[Corrector] = Field(default_factory=list)

    _definition: dict[str, Any] = PrivateAttr()
    _folder: Path = PrivateAttr()

    @property
    def definition(self) -> dict[str, Any]:
        """The suite as plain data, as it was written. It may hold the user's functions."""
        return self._definition

    @cached_property
    def stored_definition(self) -> dict[str, Any]:
        """The definition as JSON can hold it. A rule's text is kept whole, since its verdicts depend on it."""
        return {key: block if key == "rules" else _without_passwords(block) for key, block in self._as_json.items()}

    @cached_property
    def _as_json(self) -> dict[str, Any]:
        return msgspec.to_builtins(self.definition, enc_hook=describe_function)  # type: ignore[no-any-return]

    @property
    def holds_functions(self) -> bool:
        return self._as_json != self.definition

    @property
    def reads_whole_row(self) -> bool:
        return any(check.reads_whole_row() for rule in self.rules for check, _ in rule.leaves())

    @property
    def folder(self) -> Path:
        """What the suite's paths are relative to."""
        return self._folder

    @property
    def cases_repeat(self) -> bool:
        return self.input.case is not None or self.generate is not None

    @property
    def expectations_key(self) -> str:
        return (self.expectations and self.expectations.key) or self.input.case or self.input.id or "id"

    def rule(self, name: str) -> Rule | None:
        return next((rule for rule in self.rules if rule.name.lower() == name.lower()), None)

    @cached_property
    def references(self) -> list[str]:
        """Every column that the suite refers to."""
        names = [*self.segments, *self.show, *(self.input.filter.columns if self.input.filter else [])]
        names += [name for sql in self.derive.values() for name in sql.columns]
        names += [name for rule in self.rules for name in rule.columns()]
        return list(dict.fromkeys(names + [corrector.column for corrector in self.correctors]))

    def files(self) -> list[Path]:
        """The files that the rules and the format name."""
        of_rules = [path for rule in self.rules for check, _ in rule.leaves() for path in check.files()]
        return of_rules + [path for path in [self.input.format.file] if path]

    def rule_hash(self, place: int) -> str:
        """Changes when the rule may give other verdicts."""
        rule = self.rules[place]
        written = {
            key: value
            for key, value in self.stored_definition["rules"][place].items()
            if key not in ("description", "points")
        }
        files = [text_hash(path) for check, _ in rule.leaves() if check.is_code for path in check.files()]
        derived = [str(sql) for sql in self.derive.values()] if self.derive.keys() & set(rule.columns()) else []
        return data_hash([{"prepare": self.prepare, **written}, files, *derived])

    def hash(self) -> str:
        return data_hash([self.stored_definition, [text_hash(path) for path in self.files()]])

    @model_validator(mode="wrap")
    @classmethod
    def _remember(cls, data: Any, validate: Callable[[Any], Self], info: ValidationInfo) -> Self:
        refuse_slips(data)
        suite = validate(data)
        if isinstance(data, dict):
            suite._definition, suite._folder = plain(data), suite_folder(info)
            suite._check_rules()
            suite._check_names()
            check_gate_names(suite.gates, [rule.name for rule in suite.rules], suite.segments, suite.metrics)
        return suite

    def _check_rules(self) -> None:
        names = [rule.name.lower() for rule in self.rules]
        for place, rule in enumerate(self.rules):
            if names.index(names[place]) != place:
                raise problem_at(
                    ("rules", place, "name"), f"two rules are named '{rule.name}' (case is ignored); rename one"
                )
            if rule.check.is_code and place and not self.rules[place - 1].check.is_code:
                raise problem_at(("rules", place - 1), f"judge rules come last; move this one below '{rule.name}'")
        if not self.rules[0].check.is_code:
            raise problem_at(("rules",), "a suite needs at least one code check; a judge alone cannot pass a row")

    def _check_names(self) -> None:
        taken = {*RESULT_COLUMNS, *(f"rule_{rule.name}".lower() for rule in self.rules)}
        taken |= {f"score_{rule.name}".lower() for rule in self.rules if rule.check.gives_score()}
        made = {
            ("input", "columns"): list(self.input.columns),
            ("extract",): list(self.extract),
            ("derive",): list(self.derive),
        }
        for block, names in made.items():
            for name in names:
                if name.lower() in taken or not name or name.startswith(("_", "$")):
                    raise problem_at((*block, name), f"the column name '{name}' is taken or reserved; choose another")
                taken.add(name.lower())
        for block, listed in (
            (("segments",), self.segments),
            (("correctors",), [each.name for each in self.correctors]),
        ):
            for place, name in enumerate(listed):
                if listed.index(name) != place:
                    raise problem_at((*block, place), f"'{name}' is listed twice")
        derived = list(self.derive)
        for place, (name, sql) in enumerate(self.derive.items()):
            for later in set(sql.columns).intersection(derived[place:]):
                remedy = f"For the input's column, write input_{name}" if later == name else "Move that one above it"
                raise problem_at(("derive", name), f"uses '{later}' before it is derived. {remedy}")
        if {"reply", *self.input.reply_paths} & set(self.segments):
            raise problem_at(("segments",), "the reply cannot be a segment: summaries hold no reply text")
