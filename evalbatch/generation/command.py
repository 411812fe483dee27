"""Runs the user's pipeline on one case: JSON on stdin, JSON on stdout, and never a shell."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalbatch.errors import EvalbatchError, UnfinishedError, without_passwords
from evalbatch.models.secrets import looks_like_a_key, redacted, secrets_in_environment
from evalbatch.values import exact

COMMAND_TIMED_OUT = "the command timed out"
_TRY_AGAIN_LATER = 75  # EX_TEMPFAIL
# The last line of a traceback, where a client library has met a rate limit or an outage.
_PASSING_TROUBLE = re.compile(
    r"(?i)rate.?limit|too many requests|resource.?exhausted|throttl|overloaded|insufficient_quota"
    r"|service.?unavailable|bad gateway|gateway time|internal.?server.?error|api(?:connection|timeout)error"
    r"|(?:read|connect).?time(?:d.?)?out|name resolution|network is unreachable"
    r"|connection.?(?:refused|reset)|\b(?:code|status|http|error)\W{1,3}(?:429|50[0234]|529)\b"
)


class Command:
    def __init__(self, words: list[str], folder: Path, timeout: float) -> None:
        # Many machines have `python3` and no `python`.
        program = sys.executable if words[0] == "python" and not shutil.which("python") else words[0]
        self.words, self.folder, self.timeout = [program, *words[1:]], folder, timeout
        self._secrets = secrets_in_environment()
        self._running: set[subprocess.Popen[bytes]] = set()

    def close(self) -> None:
        for process in list(self._running):
            _kill(process)

    def call(self, case: dict[str, Any]) -> dict[str, Any] | str:
        """What the command printed, or the text that says how it failed."""
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(
                self.words, cwd=self.folder, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise EvalbatchError(
                f"Cannot start `{self.words[0]}`: {error.strerror}. Check `generate.command`."
            ) from None
        self._running.add(process)
        with process:
            try:
                # Plain ASCII, so that the command reads it rightly whatever its locale.
                out, err = process.communicate(json.dumps(case).encode() + b"\n", self.timeout)
            except subprocess.TimeoutExpired as late:
                # It may have ended long ago, and left a child that holds its stdout open.
                ended, out, err = process.poll() is not None, late.stdout or b"", late.stderr or b""
                _kill(process)
                if not ended:
                    return f"{COMMAND_TIMED_OUT} after {self.timeout:g} s"
            finally:
                self._running.discard(process)
        if process.returncode:
            last_words = redacted(err.decode(errors="replace"), *self._secrets).strip().splitlines()[-1:]
            failure = without_passwords(": ".join([f"the command exited with {process.returncode}", *last_words]))[:500]
            if process.returncode == _TRY_AGAIN_LATER or _PASSING_TROUBLE.search(failure):
                raise no_reply_for_now(f"case {case.get('id')}", failure)
            return failure
        try:
            printed = exact.parse(redacted(out.decode("utf-8-sig"), *filter(looks_like_a_key, self._secrets)))
        except ValueError as error:
            why = error if isinstance(error, exact.NotJson) else "it is not UTF-8"
            return f"the command's stdout is not JSON: {why}. Print one object there, and logs on stderr"
        return (
            printed
            if isinstance(printed, dict) and "reply" in printed
            else "the command's stdout is not an object with `reply`"
        )


def no_reply_for_now(about: str, failure: str) -> UnfinishedError:
    return UnfinishedError(
        f"There is no reply for {about}: {failure.rstrip('.')}. A rate limit or an outage is not the model's failure;"
        " the same command resumes, and keeps the replies so far."
    )


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """With its children, which would otherwise keep its pipes open."""
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
