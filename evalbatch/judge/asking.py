"""Asks the judge, and keeps its answers so that it is not asked twice."""

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from evalbatch.arguments import Progress
from evalbatch.checks.judge import Judge
from evalbatch.errors import UnfinishedError
from evalbatch.judge.prompt import Item, prompt
from evalbatch.models.answer import Answer
from evalbatch.models.chat import Chat
from evalbatch.models.rejections import ask_each
from evalbatch.values import exact

# These are in a request's hash even when they are not set. Changing that would have users pay for every answer again.
_ALWAYS_HASHED = {"name", "base_url", "max_tokens", "max_completion_tokens", "temperature"}


@dataclass(frozen=True)
class Question:
    row_id: str
    item: Item

    def __str__(self) -> str:
        return f"row {self.row_id}"


@dataclass(frozen=True)
class Said:
    words: str  # the judge's, or the server's where it refused the request
    refused: bool = False


@dataclass
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class CachedJudge:
    """Answers are kept by a hash of the request, so the cache holds no reply and no key."""

    def __init__(self, check: Judge, cache: Path) -> None:
        self.check, self.usage = check, Usage()
        self._counting = Lock()
        self._model = check.model.model_dump(include=_ALWAYS_HASHED) | check.model.settings
        self._database = sqlite3.connect(cache, timeout=60, isolation_level=None)
        for table in ("answers", "refusals"):
            self._database.execute(
                f"create table if not exists {table} (request text primary key, words text not null)"
            )

    def close(self) -> None:
        self._database.close()

    def request_hash(self, item: Item) -> str:
        request = [self._model, prompt(self.check.rubric, item)]
        return hashlib.sha256(exact.dump(request).encode()).hexdigest()

    def cached(self, item: Item) -> Said | None:
        found = self._database.execute(
            "select words, false from answers where request = :request"
            " union all select words, true from refusals where request = :request",
            {"request": self.request_hash(item)},
        ).fetchone()
        return Said(found[0], bool(found[1])) if found else None

    def said(self, item: Item) -> Said:
        """For an item that has been asked about."""
        return self.cached(item) or Said("")

    def ask(self, questions: Sequence[Question], answered_before: Question | None, progress: Progress | None) -> None:
        """Afterwards every item is in the cache."""
        needed = {self.request_hash(each.item): each for each in questions if self.cached(each.item) is None}
        if not needed:
            return
        with closing(Chat(self.check.model, self.check.timeout)) as chat:
            answers = ask_each(
                lambda each: self._call(chat, each), list(needed.values()), self.check.concurrency, answered_before
            )
            for done, (question, answer) in enumerate(answers, 1):
                self._keep(question.item, answer)
                if progress:
                    progress("Judging", done, len(needed))

    def _call(self, chat: Chat, question: Question) -> Answer:
        answer = chat.ask(prompt(self.check.rubric, question.item))
        if answer.error and not answer.refused:
            raise UnfinishedError(
                f"The judge did not answer about {question}: {answer.error}. That is no verdict;"
                " the same command resumes, and keeps the answers so far."
            )
        with self._counting:
            self.usage.calls += 1
            self.usage.input_tokens += answer.input_tokens or 0
            self.usage.output_tokens += answer.output_tokens or 0
        return answer

    def _keep(self, item: Item, answer: Answer) -> None:
        table = "refusals" if answer.refused else "answers"
        words = answer.error or answer.text or f"({answer.outcome})"
        self._database.execute(f"insert or replace into {table} values (?, ?)", [self.request_hash(item), words])
