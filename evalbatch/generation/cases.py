"""The cases that `generate` asks about, and how much of each the command or the model may see."""

import logging
import re
from dataclasses import dataclass

from evalbatch.checks.base.check import Check, Target
from evalbatch.checks.custom import Python
from evalbatch.errors import InputError, SuiteError, choices_hint
from evalbatch.generation.journal import Row
from evalbatch.generation.template import Template, read_template
from evalbatch.generation.watched import watched_hashes
from evalbatch.hashes import data_hash
from evalbatch.sources.expectations import read_keyed
from evalbatch.suite import Suite
from evalbatch.suite.generate import Generate
from evalbatch.values.column import Values
from evalbatch.values.paths import parse_path
from evalbatch.words import first_few

log = logging.getLogger("evalbatch")

_HOW_CALLS_ARE_MADE = ("runs", "timeout", "concurrency")


@dataclass(frozen=True)
class Cases:
    whole: dict[str, Row]  # by id
    shown: dict[str, Row]
    withheld: set[str]
    template: Template  # empty for a command
    fingerprint: str  # of all that could change a reply


def load_cases(suite: Suite, settings: Generate) -> Cases:
    template = read_template(settings, suite.folder)
    whole = _read(suite, settings, template)
    columns = set(next(iter(whole.values())))
    withheld = _withheld(suite, columns) - set(settings.send)
    shown = {
        case_id: {name: value for name, value in case.items() if name not in withheld and value is not None}
        for case_id, case in whole.items()
    }
    asked = {key: value for key, value in suite.definition["generate"].items() if key not in _HOW_CALLS_ARE_MADE}
    fingerprint = data_hash([asked, shown, watched_hashes(suite, for_calls=True)])
    return Cases(whole, shown, withheld, template, fingerprint)


def check_template(cases: Cases) -> None:
    """Refuse a prompt that gives the answer away, cannot be filled in, or asks every case the same."""
    for name in cases.template.columns:
        if name in cases.withheld:
            raise SuiteError(
                f"The prompt has {{{name}}}, which a rule takes its expected value from."
                " If that is meant, list it in `generate.send`."
            )
        for case_id, case in cases.shown.items():
            if name not in case:
                raise InputError(
                    f"The prompt has {{{name}}}, and case {case_id} has no such value."
                    f" {choices_hint(name, case, 'columns')}"
                )
    columns = list(next(iter(cases.whole.values())))
    mistakes = [
        f"{written} is sent as text; write {{{name}}} for the column."
        for written, name in cases.template.sent_as_text.items()
        if name in columns
    ]
    if _asks_the_same_of_different_cases(cases):
        usable = [f"{{{name}}}" for name in columns if name not in cases.withheld]
        remedy = " ".join(mistakes) or f"Name a column in single braces: {first_few(usable, 20)}."
        raise SuiteError(f"The cases differ, but the prompt uses nothing that they differ in. {remedy}")
    for mistake in mistakes:
        log.warning(f"In the prompt, {mistake}")


def _asks_the_same_of_different_cases(cases: Cases) -> bool:
    prompts = {data_hash(cases.template.fill(case)) for case in cases.shown.values()}
    # Cases may well put one question and expect different things of the reply.
    compared = cases.shown if cases.template.columns else cases.whole
    contents = {data_hash({**case, "id": None}) for case in compared.values()}
    return len(prompts) == 1 and len(contents) > 1


def _read(suite: Suite, settings: Generate, template: Template) -> dict[str, Row]:
    names = ["id", *suite.references, *settings.send, *template.columns]
    table = read_keyed(settings.cases, suite.folder, "cases", "id", names)
    columns = {name: Values.of(series) for name, series in table.columns.items()}
    values = {name: column.to_python() for name, column in columns.items()}
    # A column that a rule compares as a number or a list would lose its way back from a CSV cell's text.
    for name in {name for rule in suite.rules for name in rule.columns()} & columns.keys() - {"id", *suite.segments}:
        spelled = zip(values[name], columns[name].cells_typed.to_python(), strict=True)
        values[name] = [
            text if isinstance(text, str) and re.match(r"\s*[+0]\d", text) else typed for text, typed in spelled
        ]
    return {
        case_id: {name: values[name][place] for name in columns} for place, case_id in enumerate(columns["id"].as_key())
    }


def _withheld(suite: Suite, case_columns: set[str]) -> set[str]:
    """The columns that would give the answer away."""
    names = {"reply"}
    for rule in suite.rules:
        names.update(rule.expected_columns())
        for check, target in rule.leaves():
            names |= _read_beside_the_output(check, target, case_columns) - {"id"}
    # A case may have such a column under the name that it has before the input is read.
    names |= {name.removeprefix("input_") for name in names}
    lifted_from = [path for name, paths in suite.input.columns.items() if name in names for path in paths]
    return names | {str(parse_path(path)[0]) for path in lifted_from}


def _read_beside_the_output(check: Check, target: Target, case_columns: set[str]) -> set[str]:
    """Free-form code does not say which column is the expected one, so any that it reads may be."""
    if check.name not in ("expr", "python"):
        return set()
    named = set(check.columns(target))
    reads_output = check.reads_reply(target) or not named <= case_columns
    quoted = check.row.quoted_texts() if isinstance(check, Python) and check.row else set()
    return named | quoted if reads_output else quoted
