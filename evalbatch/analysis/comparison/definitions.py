"""Whether two runs mean the same by a rule or a metric. If not, their figures measure different things."""

import json
import re
from typing import Any, Literal

from evalbatch.analysis.database.written_rules import rule_options
from evalbatch.hashes import data_hash
from evalbatch.store.manifest import Manifest

Definition = Literal["same", "added", "removed", "redefined"]


def rule_definitions(base: Manifest, new: Manifest) -> dict[str, Definition]:
    return _definitions(_rule_identities(base, new), _rule_identities(new, base))


def metric_definitions(base: Manifest, new: Manifest) -> dict[str, Definition]:
    """A metric also changes with the rules and the made columns that it reads."""
    changed_rules = [name for name, definition in rule_definitions(base, new).items() if definition != "same"]
    changed = _columns_from(changed_rules)
    changed |= {"points", "max_points"} if _points(base) != _points(new) else set()
    changed |= _changed_columns(base, new)
    spelled = ({name: sql.split() for name, sql in side.metrics.items()} for side in (base, new))
    return {
        name: "redefined" if definition == "same" and changed & _words(new.metrics[name]) else definition
        for name, definition in _definitions(*spelled).items()
    }


def what_changed(base: Manifest, new: Manifest, rule: str | None, metric: str | None) -> str | None:
    """In words, why the figures of the metric, the rule or whole rows cannot be compared."""
    if metric:
        definitions = {name.lower(): each for name, each in metric_definitions(base, new).items()}
        return _change("metric", metric, definitions[metric.lower()])
    # A rule fails the rows that a blocking rule before it has failed, so it changes with those.
    depends_on = {rule.lower(), *_blocking(base, rule), *_blocking(new, rule)} if rule else None
    changes = (
        _change("rule", name, definition)
        for name, definition in rule_definitions(base, new).items()
        if depends_on is None or name.lower() in depends_on
    )
    return next(filter(None, changes), None)


def definition_hashes(manifest: Manifest) -> dict[str, dict[str, int]]:
    """For a scorecard, which holds no suite. They are numbers, since a scorecard's texts are masked."""
    own = {rule.name.lower(): rule.hash for rule in manifest.rules}
    rules = {name: [own[name], *(own[each] for each in _blocking(manifest, name))] for name in own}
    metrics = {
        name.lower(): [sql.split(), *(own[rule] for rule in own if _words(sql) & _columns_from([rule]))]
        for name, sql in manifest.metrics.items()
    }
    return {
        kind: {name: int(data_hash(definition)[:12], 16) for name, definition in definitions.items()}
        for kind, definitions in (("rule", rules), ("metric", metrics))
    }


def what_hashes_changed(base: dict[str, Any], new: dict[str, Any], rule: str | None, metric: str | None) -> str | None:
    """As `what_changed`, from each side's `definition_hashes`."""
    kind, wanted = ("metric", metric) if metric else ("rule", rule)
    changes = (
        _change(kind, name, definition)
        for name, definition in _definitions(base[kind], new[kind]).items()
        if wanted is None or name == wanted.lower()
    )
    return next(filter(None, changes), None)


def other_version(base: Manifest, new: Manifest) -> str | None:
    """A caution, since a mended check gives other verdicts under the same definition."""
    before, now = (side.versions.get("evalbatch") for side in (base, new))
    return None if before == now else f"the baseline is from evalbatch version {before}, whose verdicts may differ"


def _change(kind: str, name: str, definition: Definition) -> str | None:
    verb = {"added": "is new", "removed": "was removed", "redefined": "changed"}.get(definition)
    return verb and f"the {kind} {name} {verb} since the baseline"


def _blocking(manifest: Manifest, rule: str) -> list[str]:
    names = [each.name.lower() for each in manifest.rules]
    before = names[: names.index(rule.lower())] if rule.lower() in names else []
    return [name for name, written in zip(before, manifest.suite["rules"], strict=False) if written.get("blocking")]


def _rule_identities(manifest: Manifest, other: Manifest) -> dict[str, Any]:
    """Each rule's hash. That covers the name, so a rule whose name differs goes by what was written."""
    shared_names, changed = {rule.name for rule in other.rules}, _changed_columns(manifest, other)
    identities = {}
    for rule, options in zip(manifest.rules, rule_options(manifest), strict=True):
        as_written = options, manifest.suite.get("prepare"), manifest.suite.get("derive")
        made = _made_columns(manifest) if changed & _words(json.dumps(options)) else None
        identities[rule.name] = rule.hash if rule.name in shared_names else as_written, made
    return identities


def _changed_columns(base: Manifest, new: Manifest) -> set[str]:
    """Those that both suites make, but not alike, and those that are derived from them."""
    before, changed = _made_columns(base), set[str]()
    for name, source in _made_columns(new).items():
        if before.get(name, source) != source or changed & _words(source):
            changed.add(name)
    return changed


def _made_columns(manifest: Manifest) -> dict[str, str]:
    blocks = (manifest.suite.get(block) or {} for block in ("extract", "derive"))
    return {name.lower(): str(source) for block in blocks for name, source in block.items()}


def _columns_from(rules: list[str]) -> set[str]:
    """Those of the results that depend on any of the rules."""
    own = {f"{kind}_{name}".lower() for name in rules for kind in ("rule", "score")}
    return own | {"passed", "points", "max_points"} if rules else set()


def _points(manifest: Manifest) -> dict[str, float]:
    return {rule.name.lower(): rule.points for rule in manifest.rules}


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _definitions(base: dict[str, Any], new: dict[str, Any]) -> dict[str, Definition]:
    """From what defines each name on the two sides. Names match whatever their case."""
    unmatched = {name.lower(): name for name in base}
    definitions: dict[str, Definition] = {}
    for name, definition in new.items():
        before = unmatched.pop(name.lower(), None)
        definitions[name] = "added" if before is None else "same" if base[before] == definition else "redefined"
    return definitions | dict.fromkeys(unmatched.values(), "removed")
