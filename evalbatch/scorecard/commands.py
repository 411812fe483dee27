"""`scorecard update` and `scorecard check`."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from evalbatch.analysis.database.personal_data import fixed_regions
from evalbatch.analysis.figures.summary import Summary
from evalbatch.arguments import Progress, StrPath
from evalbatch.errors import EvalbatchError, SuiteError
from evalbatch.generation.cases import load_cases
from evalbatch.generation.generate import generate
from evalbatch.generation.watched import watch_matches, watched_hashes
from evalbatch.hashes import data_hash
from evalbatch.judge.calibration import NotCalibrated
from evalbatch.judge.judging import Judging
from evalbatch.reading.runs import Run
from evalbatch.runner.run import run
from evalbatch.scorecard.diff import card_changes
from evalbatch.scorecard.figures import card_figures
from evalbatch.scorecard.file import Card, Edited, read_card, write_card
from evalbatch.scorecard.scores import card_gates
from evalbatch.store.editing import amend
from evalbatch.store.files import cache_folder
from evalbatch.store.manifest import GateResult, all_hold
from evalbatch.suite import Suite, load_suite
from evalbatch.suite.blocks import ScorecardFile
from evalbatch.suite.loader import SuiteSource
from evalbatch.text.masking import Masker

log = logging.getLogger("evalbatch")

# A scorecard that fails a drop gate carries its baseline along, or the next update would forgive the drop.
_UNMET_BASELINE = "unmet_baseline"
_NOT_FIGURES = ("sources", "gates", _UNMET_BASELINE)


@dataclass(frozen=True)
class Update:
    path: Path
    summary: Summary
    changes: list[str]


@dataclass(frozen=True)
class Freshness:
    path: Path
    stale: list[str]  # the causes; none when it is fresh
    gates: list[GateResult]

    @property
    def ok(self) -> bool:
        return not self.stale and all_hold(self.gates)


def scorecard_update(
    suite: SuiteSource, *, runs: int | None = None, baseline: StrPath | None = None, progress: Progress | None = None
) -> Update:
    """Generate (or read the suite's input), score, and write the scorecard, even when a gate fails."""
    suite = load_suite(suite)
    path = _settings(suite).path
    _refuse_idle_patterns(suite)
    previous = _previous(suite, path)
    before = _read_masked(suite, Path(baseline)) if baseline else previous and previous.get(_UNMET_BASELINE, previous)
    Judging(suite)  # an uncalibrated judge is refused before any reply is paid for
    sources = _sources(suite)
    runs = (runs or suite.generate.runs) if suite.generate else 1
    scored = _score(suite, runs, progress)
    summary = scored.summary()
    figures = _masker(suite).names_in(card_figures(scored.stored, summary))
    card = {"suite": suite.name, "runs": runs, "sources": sources, **figures}
    gates = card_gates(suite, card, before)
    card["gates"] = msgspec.to_builtins(gates)
    if before and _a_drop_gate_failed(suite, gates):
        card[_UNMET_BASELINE] = {name: block for name, block in before.items() if name not in _NOT_FIGURES}
        log.info(f"The next update compares with the same baseline. To accept these scores, add --baseline {path}.")
    write_card(path, card)
    manifest = scored.stored.manifest
    manifest.gates, manifest.suite, manifest.suite_hash = gates, suite.stored_definition, suite.hash()
    manifest.baseline = str(baseline or path) if before else None
    amend(scored.stored)
    return Update(path, scored.summary(), card_changes(previous, card))


def _score(suite: Suite, runs: int, progress: Progress | None) -> Run:
    """Without the gates, which are applied to the scorecard's own figures, just as `check` applies them."""
    ungated = load_suite({**suite.definition, "gates": []}, suite.folder)
    level = "verdicts" if suite.store == "counts" else suite.store  # a scorecard lists its cases
    if not suite.generate:
        return run(ungated, store=level, progress=progress)
    # Named by what the rows depend on, so that mending a rule costs calls only if it changes what is sent.
    cases = load_cases(suite, suite.generate)
    replies = cache_folder(suite.folder) / f"unscored-{data_hash([cases.fingerprint, cases.whole, runs])}.jsonl"
    if replies.exists():
        log.info("Resuming: the replies were generated, and not yet scored.")
    else:
        generate(suite, out=replies, runs=runs, progress=progress)
    scored = run(ungated, replies, store=level, progress=progress)
    replies.replace(replies.with_name(f"{_settings(suite).path.stem}-replies.jsonl"))
    return scored


def scorecard_check(suite: SuiteSource, *, baseline: StrPath | None = None) -> Freshness:
    """Calls no model and no command."""
    suite = load_suite(suite)
    path = _settings(suite).path
    before = _read_masked(suite, Path(baseline)) if baseline else None
    if not path.exists():
        _refuse_idle_patterns(suite)
        return Freshness(path, ["it does not exist"], [])
    try:
        card = _read_masked(suite, path)
    except Edited:
        return Freshness(path, ["it was edited by hand, or merged: its figures do not match its checksum"], [])
    if stale := list(_causes_of_staleness(suite, card)):
        return Freshness(path, stale, [])
    gates = card_gates(suite, card, before) if before else msgspec.convert(card["gates"], list[GateResult])
    return Freshness(path, [], gates)


def _causes_of_staleness(suite: Suite, card: Card) -> Iterator[str]:
    sources = _sources(suite)
    if sources["suite"] != card["sources"]["suite"]:
        yield "the suite changed"
    now, then = sources["files"], card["sources"]["files"]
    for name in sorted(now | then):
        if name not in then:
            yield f"{name} was added"
        elif name not in now:
            yield f"{name} was deleted"
        elif now[name] != then[name]:
            yield f"{name} changed"
    if then.keys() <= now.keys():  # a deleted file explains an idle pattern better
        _refuse_idle_patterns(suite)
    try:
        judges = Judging(suite).checks.values()
    except NotCalibrated as error:
        yield str(error)
        return
    gates_whole_rows = any(not (gate.rule or gate.metric) for gate in suite.gates)
    if card["format_version"] == 1 and gates_whole_rows and any(judge.sample < 1 for judge in judges):
        yield "it is of format 1, which counted the rows outside a judge's sample as passed"


def _a_drop_gate_failed(suite: Suite, results: list[GateResult]) -> bool:
    gates = zip(suite.gates, results, strict=True)
    return any(gate.needs_baseline and result.status == "failed" for gate, result in gates)


def _settings(suite: Suite) -> ScorecardFile:
    if suite.scorecard is None:
        raise SuiteError(
            "The suite has no `scorecard` block. Add one, such as: scorecard: {path: scores.yaml, watch: [prompts/**]}"
        )
    return suite.scorecard


def _refuse_idle_patterns(suite: Suite) -> None:
    for pattern in _settings(suite).watch:
        if not watch_matches(suite, pattern):
            raise SuiteError(f"The watch pattern '{pattern}' matches no file in {suite.folder}. Mend or remove it.")


def _masker(suite: Suite) -> Masker:
    """It depends on the suite alone, so that the same case has the same key in every scorecard."""
    return Masker(fixed_regions(suite.stored_definition))


def _read_masked(suite: Suite, path: Path) -> Card:
    """A scorecard that was written unmasked so gets the keys that a new one has."""
    card = read_card(path)
    return _masker(suite).names_in(card) | {"sources": card["sources"]}


def _previous(suite: Suite, path: Path) -> Card | None:
    if not path.exists():
        return None
    try:
        return _read_masked(suite, path)
    except Edited:
        if "format_version" not in path.read_text("utf-8", "replace"):
            raise EvalbatchError(
                f"{path} is not a scorecard, so it is left alone. Choose another `scorecard.path`."
            ) from None
        log.warning(f"{path} was edited, so it is not used as a baseline.")
        return None


def _sources(suite: Suite) -> dict[str, Any]:
    # An unnamed suite is named after its folder, which may move.
    return {"suite": data_hash({**suite.stored_definition, "name": None}), "files": watched_hashes(suite)}
