"""Collects replies: every case several times, saved as they arrive."""

import logging
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from evalbatch.arguments import Progress, StrPath
from evalbatch.errors import EvalbatchError, SuiteError, UnfinishedError
from evalbatch.generation.cases import Cases, check_template, load_cases
from evalbatch.generation.command import COMMAND_TIMED_OUT, Command, no_reply_for_now
from evalbatch.generation.journal import Repeat, Row, journal
from evalbatch.models.answer import Answer
from evalbatch.models.chat import TIMED_OUT, Chat
from evalbatch.models.endpoint import Model
from evalbatch.models.rejections import ask_each
from evalbatch.models.secrets import REDACTED
from evalbatch.store.addresses import Address, address_of, on_disk
from evalbatch.store.files import refuse_to_replace, write_atomically
from evalbatch.suite import load_suite
from evalbatch.suite.generate import Generate
from evalbatch.suite.loader import SuiteSource
from evalbatch.values import exact
from evalbatch.words import first_few

log = logging.getLogger("evalbatch")

_OWN_COLUMNS = ("id", "case_id", "repeat", "reply", "outcome", "error")
_DETAILS = ("error", "finish_reason", "tool_calls", "input_tokens", "output_tokens", "latency_ms")
_NAMED_ROWS = 10

Results = Generator[tuple[Repeat, Row], None, None]


@dataclass(frozen=True)
class Generated:
    path: Address
    cases: int
    runs: int
    outcomes: dict[str, int]

    def __str__(self) -> str:
        outcomes = ", ".join(f"{count:,} {name}" for name, count in self.outcomes.items())
        return f"{self.path}: {self.cases:,} cases × {self.runs} runs; {outcomes}"


def generate(
    suite: SuiteSource, *, out: StrPath, runs: int | None = None, force: bool = False, progress: Progress | None = None
) -> Generated:
    """Write JSONL that `run` reads. After an interruption, the same call asks only for what is still missing."""
    suite, path = load_suite(suite), address_of(out)
    if (settings := suite.generate) is None:
        raise SuiteError("The suite has no `generate` block. Add one with `cases`, and a `command` or a `model`.")
    if Path(path).suffix.lower() in (".parquet", ".csv", ".tsv", ".gz", ".zst"):
        raise EvalbatchError(f"Replies are written as JSONL, so end {path.name} with .jsonl.")
    refuse_to_replace(path, force)
    cases, runs = load_cases(suite, settings), runs or settings.runs
    if settings.model:
        check_template(cases)
    calls = [Repeat(case_id, repeat) for case_id in cases.whole for repeat in range(1, runs + 1)]

    with journal(on_disk(path), cases.fingerprint, force) as saved:
        done = [call for call in calls if saved.has_reply(call)]
        missing = [call for call in calls if not saved.has_reply(call)]
        if done:
            log.info(f"Resuming: {len(done):,} of {len(calls):,} replies are already saved.")
        answered_before = next(iter(done), None)
        if settings.model:
            results = _ask_the_model(settings.model, settings, cases, missing, answered_before)
        else:
            results = _run_the_command(suite.folder, settings, cases, missing, answered_before)
        with closing(results):
            for count, (call, result) in enumerate(results, len(done) + 1):
                # What is left of a reply that held a key must not pass for the reply.
                leaked = REDACTED in exact.dump(result["reply"])
                saved.add(call, _failure("the reply held a key from the environment") if leaked else result)
                if progress:
                    progress("Generating", count, len(calls))
        rows = [_row(call, cases.whole[call.case_id], saved.rows[call]) for call in calls]
        _report_failures(rows)
        write_atomically(path, "".join(exact.dump(row) + "\n" for row in rows).encode())
    return Generated(path, len(cases.whole), runs, dict(Counter(row["outcome"] for row in rows).most_common()))


def _report_failures(rows: list[Row]) -> None:
    """Raises if there is nothing but failures."""
    errors = [row for row in rows if row["outcome"] == "error"]
    if not errors:
        return
    first = f"{errors[0]['id']}: {errors[0]['error']}".rstrip(".")
    if len(errors) == len(rows):
        raise UnfinishedError(
            f"Every call failed, so no replies were written. The first is {first}. The same command tries again."
        )
    ids = first_few([row["id"] for row in errors], _NAMED_ROWS)
    log.warning(f"{len(errors):,} of {len(rows):,} calls failed, and are `error` rows: {ids}. The first is {first}")


def _run_the_command(
    folder: Path, settings: Generate, cases: Cases, calls: list[Repeat], answered_before: Repeat | None
) -> Results:
    command = Command(settings.command or [], folder, settings.timeout)
    rows: dict[Repeat, Row] = {}

    def ask(call: Repeat) -> Answer:
        printed = command.call(cases.shown[call.case_id])
        if isinstance(printed, str):
            return Answer("error", error=printed)
        rows[call] = {**printed, "outcome": "no_reply" if printed["reply"] is None else "ok"}
        return Answer(rows[call]["outcome"])

    answers = _answers(ask, calls, settings.concurrency, answered_before)
    # The pool is closed first, so that no command starts after the running ones are killed.
    with closing(command), closing(answers):
        for call, answer in answers:
            yield call, _failure(answer.error) if answer.error else rows[call]


def _ask_the_model(
    model: Model, settings: Generate, cases: Cases, calls: list[Repeat], answered_before: Repeat | None
) -> Results:
    with closing(Chat(model, settings.timeout)) as chat:

        def ask(call: Repeat) -> Answer:
            answer = chat.ask(cases.template.fill(cases.shown[call.case_id]))
            if answer.error and not (answer.refused or _timed_out(answer)):
                raise no_reply_for_now(str(call), answer.error)
            return answer

        for call, answer in _answers(ask, calls, settings.concurrency, answered_before):
            details = {name: getattr(answer, name) for name in _DETAILS}
            yield call, {"reply": answer.text, "outcome": answer.outcome, "model": model.name, **details}


def _answers(
    ask: Callable[[Repeat], Answer], calls: list[Repeat], concurrency: int, answered_before: Repeat | None
) -> Generator[tuple[Repeat, Answer], None, None]:
    """A timeout may be an outage. Like a refusal, it is the call's own failure only if others are answered."""

    def ask_in_doubt(call: Repeat) -> Answer:
        answer = ask(call)
        return replace(answer, refused=True) if _timed_out(answer) else answer

    # The server may have hung for a while, so a call that timed out is made once more at the end.
    for is_last_round in (False, True):
        late = []
        with closing(ask_each(ask_in_doubt, calls, concurrency, answered_before)) as answers:
            for call, answer in answers:
                answered_before = answered_before if answer.error else call
                if _timed_out(answer) and not is_last_round:
                    late.append(call)
                else:
                    yield call, answer
        calls = late


def _timed_out(answer: Answer) -> bool:
    return (answer.error or "").startswith((TIMED_OUT, COMMAND_TIMED_OUT))


def _failure(error: str) -> Row:
    return {"reply": None, "outcome": "error", "error": error}


def _row(call: Repeat, case: Row, result: Row) -> Row:
    row = {
        "id": str(call),
        "case_id": call.case_id,
        "repeat": call.repeat,
        "reply": result["reply"],
        "outcome": result["outcome"],
        "error": result.get("error"),
    }
    row |= {f"input_{name}" if name in _OWN_COLUMNS else name: value for name, value in case.items() if name != "id"}
    return row | {name: value for name, value in result.items() if name not in row and name not in case}
