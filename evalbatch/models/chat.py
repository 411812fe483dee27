"""One plain chat request to an OpenAI-compatible endpoint, and all the ways that it can go wrong."""

import email.utils
import itertools
import os
import random
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from evalbatch.errors import UnfinishedError, import_extra
from evalbatch.models.access import access_to
from evalbatch.models.answer import Answer, error_message, error_object, read_answer
from evalbatch.models.endpoint import Model
from evalbatch.models.secrets import looks_like_a_key, redacted, without_key_parts

Messages = list[dict[str, str]]

_ATTEMPTS = 3
_ATTEMPTS_WHEN_RATE_LIMITED = 6
_QUOTA_SECONDS = 62  # most limits are counted by the minute, and not every server says how long to wait
_LONGEST_WAIT_SECONDS = 120
TIMED_OUT = "no answer within"
# Gemini's, which a gateway may quote inside its own message.
_RETRY_DELAY = re.compile(r"retryDelay\W+([\d.]+)s")
# Some servers answer a bad key with 400 or 403. Knowing their words only stops the job sooner.
_BAD_KEY = re.compile(r"(?i)api.key (?:is )?(?:not |in)valid|(?:invalid|incorrect).api.key")


class Chat:
    """Raises when no call could succeed. Any other failure is an answer with the outcome `error`."""

    def __init__(self, model: Model, timeout: float) -> None:
        self.model, self.timeout = model, timeout
        self._closed = threading.Event()
        self._openai = import_extra("openai", "llm")
        self._access = access_to(model)
        self._secrets = [self._access.key, os.environ.get("OPENAI_API_KEY", "").strip()]
        self._client = self._openai.OpenAI(
            api_key=self._access.key or "none",
            base_url=self._access.base_url,
            timeout=timeout,
            max_retries=0,  # the SDK's own retries would also retry a spent quota
        )
        self._headers = {} if self._access.is_default_server else self._only_plain_headers()

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def ask(self, messages: Messages) -> Answer:
        waited = 0.0
        for attempt in itertools.count(1):
            answer, wait = self._try(messages, attempt, waited)
            if wait is None or self._closed.wait(wait):
                break
            waited += wait
        return answer

    def _only_plain_headers(self) -> dict[str, Any]:
        """The SDK adds headers from OPENAI_* variables. All of its own are dropped, so that a new one cannot leak."""
        dropped = {name.lower(): self._openai.Omit() for name in self._client.default_headers}
        return dropped | {
            "accept": "application/json",
            "content-type": "application/json",
            "user-agent": self._client.user_agent,
            "authorization": f"Bearer {self._client.api_key}",
        }

    def _try(self, messages: Messages, attempt: int, waited: float) -> tuple[Answer, float | None]:
        """The answer, and the seconds to wait if another try is due."""
        started = time.monotonic()
        try:
            response = self._post(messages)
        except self._openai.APITimeoutError:
            # The server may still be at work on it, so asking again could pay twice.
            return Answer("error", error=f"{TIMED_OUT} {self.timeout:g} s"), None
        except self._openai.APIConnectionError as error:
            if attempt >= _ATTEMPTS and type(error.__cause__).__name__ == "ConnectError":
                raise UnfinishedError(
                    f"Nothing answers at {self._where()}. Start the server or check `base_url`;"
                    " the same command resumes."
                ) from None
            wait = _backoff(attempt) if attempt < _ATTEMPTS else None
            return Answer("error", error="the connection was lost"), wait
        latency_ms = round((time.monotonic() - started) * 1000)

        body = redacted(response.text, *filter(looks_like_a_key, self._secrets))
        status = _status(response.status_code, body)
        if status < 300:
            answer = read_answer(body, latency_ms)
            # An error with no status may be a passing one, so it counts as a refusal only if it comes again.
            try_again = answer.refused and "message" in error_object(body) and attempt < _ATTEMPTS
            return answer, _backoff(attempt) if try_again else None
        message = without_key_parts(error_message(body), self._access.key)
        self._stop_if_hopeless(status, message)
        failure = Answer("error", error=f"HTTP {status}: {message}", refused=not _is_temporary(status))
        return failure, self._wait(status, response, attempt, waited)

    def _post(self, messages: Messages) -> Any:
        """The HTTP response, whatever its status."""
        try:
            return self._client.chat.completions.with_raw_response.create(
                model=self.model.name, messages=messages, extra_body=self.model.settings, extra_headers=self._headers
            )
        except self._openai.APIStatusError as error:
            return error.response

    def _wait(self, status: int, response: Any, attempt: int, waited: float) -> float | None:
        wait = _wait_asked(response.headers, response.text) or _backoff(attempt)
        if wait > _LONGEST_WAIT_SECONDS:
            raise UnfinishedError(
                f"{self._where()} asks for a wait of {wait:.0f} s. The same command resumes after that."
            )
        if response.headers.get("x-should-retry", str(_is_temporary(status))).lower() != "true":
            return None
        if attempt < (_ATTEMPTS_WHEN_RATE_LIMITED if status == 429 else _ATTEMPTS):
            return wait
        return max(wait, _backoff(attempt)) if status == 429 and waited < _QUOTA_SECONDS else None

    def _stop_if_hopeless(self, status: int, message: str) -> None:
        where = self._where()
        if status == 402:
            raise UnfinishedError(f"The quota at {where} is spent ({message}). Add credit; the same command resumes.")
        if status == 404:
            raise UnfinishedError(
                f"{where} answers 404: {message}. Check the model's name, and that `base_url` ends in /v1."
            )
        if status == 401 or (status in (400, 403) and _BAD_KEY.search(message)):
            if variable := self._access.key_variable:
                raise UnfinishedError(
                    f"{where} refused the key (HTTP {status}). Check {variable}; the same command resumes."
                )
            raise UnfinishedError(
                f"{where} refused the key (HTTP {status}), which was a placeholder:"
                " OPENAI_API_KEY goes only to OpenAI or OPENAI_BASE_URL."
                " Name the variable that holds this server's key in the model's `api_key_env`."
            )

    def _where(self) -> str:
        url = self._client.base_url
        return f"{url.scheme}://{url.netloc.decode()}{url.path}"


def _status(sent: int, body: str) -> int:
    """The status that a response means: a spent quota may come as a 429, and a gateway's error inside a 200."""
    error = error_object(body)
    if "insufficient_quota" in (error.get("code"), error.get("type"), error.get("error")):
        return 402
    if sent == 429 and error_message(body).startswith("Request too large"):
        return 413  # OpenAI's answer to a prompt that alone passes the rate limit, so no wait helps
    code = str(error.get("code"))
    return int(code) if sent < 300 and re.fullmatch(r"[45]\d\d", code) else sent


def _is_temporary(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def _backoff(attempt: int) -> float:
    return 0.25 * 2.0 ** min(attempt, 5) * random.uniform(0.75, 1)


def _wait_asked(headers: Any, body: str) -> float | None:
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: float(_RETRY_DELAY.findall(body)[0]),
    )
    for read in readings:
        with suppress(LookupError, ValueError):
            return seconds if (seconds := read()) > 0 else None
    return None
