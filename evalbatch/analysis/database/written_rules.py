"""A run's rules and gates, as its suite wrote them. No suite is loaded and no code is run."""

from typing import Any

from evalbatch.scoring.names import CORE_COLUMNS
from evalbatch.store.manifest import Manifest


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
