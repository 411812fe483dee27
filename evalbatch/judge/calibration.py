"""The committed file that says how well a judge agrees with people, and the check that it still holds."""

import logging
from math import isclose
from typing import Any

import msgspec

from evalbatch.analysis.statistics.rates import wilson
from evalbatch.checks.judge import Judge
from evalbatch.errors import EvalbatchError, InputError, refuse_newer_format
from evalbatch.hashes import data_hash
from evalbatch.judge.agreement import WORDS, among_the_people, confusion, shortfalls, with_the_people
from evalbatch.judge.asking import Question
from evalbatch.judge.labels import TWO_PEOPLE, Sheet, read_sheet
from evalbatch.judge.prompt import prompt

log = logging.getLogger("evalbatch")

# Version 1 has no `people`: they are always label_a and label_b.
FORMAT_VERSION = 2
_LONGEST_WORDS = 300


class Calibration(msgspec.Struct, kw_only=True):
    format: str = "evalbatch-calibration"
    format_version: int = FORMAT_VERSION
    model: str
    accepted: bool
    shortfalls: list[str]
    items: int
    people: list[str] = msgspec.field(default_factory=lambda: list(TWO_PEOPLE))
    agreement: float
    interval: tuple[float, float]
    kappa: float | None
    human_agreement: float | None  # None with one person
    human_kappa: float | None
    confusion: dict[str, dict[str, int]]
    unclear: int
    hashes: dict[str, str]
    verdicts: str  # a letter for each item, in the order of their ids: yes, no or unclear
    differences: list[dict[str, str]]  # `id`, each person's label, `judge` and its `words`

    def to_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)  # type: ignore[no-any-return]


def hashes(check: Judge, sheet: Sheet) -> dict[str, str]:
    """Where the model is served from is left out, so that one calibration holds on every machine."""
    return {
        "rubric": data_hash(check.rubric.strip()),
        "prompt": data_hash(prompt("", dict.fromkeys([*check.context, "reply"]))),
        "model": data_hash({"name": check.model.name, **check.model.settings}),
        "labels": data_hash([[row.id, row.item, row.answers] for row in sheet.rows]),
    }


def measure(check: Judge, sheet: Sheet, verdicts: list[bool | None], words: list[str]) -> Calibration:
    """An unclear verdict counts as no, as it does in a run."""
    passed = [bool(verdict) for verdict in verdicts]
    agreement, human = with_the_people(sheet, passed), among_the_people(sheet)
    found = shortfalls(sheet, passed)
    differences = []
    for row, verdict, said in zip(sheet.rows, verdicts, words, strict=True):
        if set(row.answers) != {bool(verdict)}:
            labels = {person: WORDS[answer] for person, answer in zip(sheet.people, row.answers, strict=True)}
            differences.append({"id": row.id, **labels, "judge": WORDS[verdict], "words": said[:_LONGEST_WORDS]})
    return Calibration(
        model=check.model.name,
        accepted=not found,
        shortfalls=found,
        items=len(sheet.rows),
        people=sheet.people,
        agreement=float(agreement.share),
        interval=wilson(float(agreement.share), len(sheet.rows)),
        kappa=agreement.kappa,
        human_agreement=float(human.share) if human else None,
        human_kappa=human.kappa if human else None,
        confusion=confusion(sheet, passed),
        unclear=verdicts.count(None),
        hashes=hashes(check, sheet),
        verdicts="".join(WORDS[verdict][0] for verdict in verdicts),
        differences=differences,
    )


class NotCalibrated(EvalbatchError):
    """The rule's judge may not be used."""


def read_calibration(content: bytes, name: str) -> Calibration:
    try:
        text = content.decode("utf-8-sig")
        refuse_newer_format(name, msgspec.json.decode(text, type=dict).get("format_version"), FORMAT_VERSION)
        return msgspec.json.decode(text, type=Calibration)
    except ValueError as error:
        raise NotCalibrated(f"{name} is not a calibration ({error})") from None


def require_calibration(rule: str, check: Judge) -> Calibration:
    try:
        if not check.calibration.is_file():
            raise NotCalibrated(f"there is no {check.calibration}")
        stored = read_calibration(check.calibration.read_bytes(), str(check.calibration))
        sheet = _sheet_of(check, stored)
        _refuse_unless_valid(check, stored, sheet)
    except (NotCalibrated, InputError) as error:
        raise NotCalibrated(
            f"The judge rule '{rule}' is not calibrated: {str(error).rstrip('.')}."
            f" Run `evalbatch judge calibrate SUITE {rule}`."
        ) from None
    if stored.format_version == 1 and sheet.left_out:
        log.warning(
            f"{check.calibration} counts only label_a and label_b. To count {' and '.join(sheet.left_out)} too,"
            f" run `evalbatch judge calibrate SUITE {rule}`."
        )
    return stored


def answered_in_calibration(check: Judge, stored: Calibration) -> Question:
    """A request that the model is known to have taken."""
    row = _sheet_of(check, stored).rows[stored.verdicts.index("y")]
    return Question(f"{row.id} of {check.labels.name}", row.item)


def _sheet_of(check: Judge, stored: Calibration) -> Sheet:
    return read_sheet(check, TWO_PEOPLE if stored.format_version == 1 else ())


def _refuse_unless_valid(check: Judge, stored: Calibration, sheet: Sheet) -> None:
    if changed := [name for name, value in hashes(check, sheet).items() if stored.hashes.get(name) != value]:
        raise NotCalibrated(f"its {' and '.join(changed)} changed since {check.calibration} was written")
    # All is worked out again from the stored verdicts, so that today's limits apply and editing gains nothing.
    verdicts = [letter == "y" for letter in stored.verdicts]
    if not len(verdicts) == len(sheet.rows) == stored.items:
        raise NotCalibrated(f"the figures in {check.calibration} were edited")
    if found := shortfalls(sheet, verdicts):
        raise NotCalibrated("; ".join(found))
    again = with_the_people(sheet, verdicts)
    same = isclose(again.share, stored.agreement) and isclose(again.kappa or 0, stored.kappa or 0)
    if not (same and stored.accepted):
        raise NotCalibrated(f"the figures in {check.calibration} (agreement, kappa or accepted) were edited")
