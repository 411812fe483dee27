"""What a run's rules looked at, read from the suite as it was written. No suite is loaded and no code is run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evalbatch.scoring.names import CORE_COLUMNS
from evalbatch.store.manifest import Manifest
from evalbatch.text.prepare import Capture, Step


@dataclass(frozen=True)
class WrittenCheck:
    """A check that looks at something, with what it inherits from the `all`, `any` or `not` around it."""

    name: str
    options: dict[str, Any]
    column: str | None  # as the results name it; None for the reply or a turn
    steps: tuple[Step, ...]


def written_checks(manifest: Manifest) -> list[list[WrittenCheck]]:
    """For each rule, in order."""
    usual_steps = manifest.suite.get("prepare")

    def leaves(check: dict[str, Any], column: str | None, steps: Any) -> Iterator[WrittenCheck]:
        column = check.get("column") or column
        steps = steps if check.get("prepare") is None else check["prepare"]
        if check["check"] in ("all", "any", "not"):
            for inner in as_list(check["of"]):
                yield from leaves(inner, column, steps)
            return
        if steps is None:
            steps = [] if column else usual_steps
        parsed = tuple(Capture(step["capture"]) if isinstance(step, dict) else step for step in as_list(steps))
        yield WrittenCheck(check["check"], check, column and stored_column(manifest, column), parsed)

    return [list(leaves(rule, None, None)) for rule in manifest.suite["rules"]]


def rule_options(manifest: Manifest) -> list[dict[str, Any]]:
    """Each rule without the keys that change no verdict."""
    labels = ("name", "description", "points")
    return [{key: value for key, value in rule.items() if key not in labels} for rule in manifest.suite["rules"]]


def written_gates(manifest: Manifest) -> list[dict[str, Any]]:
    """The limits behind each of the run's gate results."""
    gates: list[dict[str, Any]] = manifest.suite.get("gates") or []
    return gates if len(gates) == len(manifest.gates) else [{} for _ in manifest.gates]


def as_list(option: Any) -> list[Any]:
    """A suite may write one item in the place of a list."""
    return [] if option is None else list(option) if isinstance(option, list | tuple) else [option]


def column_of_option(manifest: Manifest, option: Any) -> str | None:
    """The column of the results that an option such as `{column: want}` takes its value from."""
    is_per_row = isinstance(option, dict) and option.keys() == {"column"}
    return stored_column(manifest, option["column"]) if is_per_row else None


def stored_column(manifest: Manifest, name: str) -> str | None:
    """A name means an expectation first, then a column that every run has, and then any other."""
    names = {each.name: each.stored_as for each in manifest.columns}
    names |= {f"{each.origin}_{each.name}": each.stored_as for each in manifest.columns}
    names |= {each.stored_as: each.stored_as for each in manifest.columns}
    names |= {core: core for core in CORE_COLUMNS}
    names |= {each.name: each.stored_as for each in manifest.columns if each.origin == "expected"}
    return names.get(name)
