"""The errors that users can act on. The command line prints them, and exits with 2."""

import difflib
import importlib
import re
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from evalbatch.words import first_few, shortened

# A password may hold any sign, so it runs to the last `@`. `Path` leaves only one of a URL's two slashes.
_PASSWORD_IN_URL = re.compile(
    r"(\w\w:/{1,2}[^\s/:\"]*:)(?!\d+/)[^\s\"<>]+(?=@)"
    r"|(https?:/{1,2})[^\s/:@]+(?=@)"
    r"|([?&;][\w-]*(?:password|passwd|pwd|secret|token|signature|sig|key)=)[^\s&;'\"]+",
    re.IGNORECASE,
)


def without_passwords(text: str) -> str:
    """The text, with `***` for the password or token of each URL in it."""
    return _PASSWORD_IN_URL.sub(r"\1\2\3***", text)


def password_places(text: str) -> list[tuple[int, int]]:
    return [(found.end(found.lastindex or 0), found.end()) for found in _PASSWORD_IN_URL.finditer(text)]


class EvalbatchError(Exception):
    """The suite, the input or the call is wrong, or the work could not be finished."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class SuiteError(EvalbatchError):
    """The suite is wrong."""


class InputError(EvalbatchError):
    """The input cannot be scored as it is."""


class UnfinishedError(EvalbatchError):
    """The work stopped for an outside reason. What is done is kept, and the same command resumes it."""


def nearest_choice(wrong: str, choices: Iterable[str]) -> str | None:
    by_lowercase = {choice.lower(): choice for choice in choices}
    return next((by_lowercase[each] for each in difflib.get_close_matches(wrong.lower(), by_lowercase, n=1)), None)


def choices_hint(wrong: str, choices: Iterable[str], noun: str = "choices") -> str:
    """A sentence with the nearest valid choice, and one that lists them."""
    valid = list(choices)
    guess = f"Did you mean '{nearest}'? " if (nearest := nearest_choice(wrong, valid)) else ""
    return f"{guess}The {noun} are: {first_few(valid, 60) or 'none'}."


def refuse_newer_format(name: object, version: object, known: int) -> None:
    if isinstance(version, int) and version > known:
        raise EvalbatchError(
            f"{name} has format version {version}, and this evalbatch reads up to {known}. Upgrade evalbatch."
        )


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise EvalbatchError(
            f"This needs the package '{module}', from the extra evalbatch[{extra}]. "
            f'In a clone of evalbatch, run: pip install ".[{extra}]"'
        ) from error


def first_line(error: BaseException) -> str:
    """An engine's message without the query plan that follows it."""
    return str(error).strip().partition("\n")[0]


_NOT_THE_USERS = (str(Path(__file__).parent), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))


def user_error(error: BaseException) -> str:
    """An exception from the user's own code, with the last line of theirs that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_NOT_THE_USERS)]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {shortened(first_line(error), 200)}{where}"
