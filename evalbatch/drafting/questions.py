"""What `init` says when no one way to read an export is evident."""

import shlex
from collections.abc import Collection
from typing import Any

from evalbatch.drafting.fields import Field, fields_of, is_printed_object
from evalbatch.drafting.proposals import Proposal
from evalbatch.drafting.sampling import Documents, Settings
from evalbatch.sources.calls.parsed import as_text
from evalbatch.values.paths import parse_path
from evalbatch.words import shortened

_LISTED = 12
_ONE_RECORD = (
    "It is read as one record. If its keys are ids, pass --records '[*]'."
    " Otherwise first save it with a record on each line."
)


def question(found: list[Proposal], documents: Documents, given: Settings, source: str) -> str:
    direct = [each for each in found if "records" not in each.settings]
    has_one_list = len(found) - len(direct) == 1
    if documents.is_lone and not has_one_list and _are_rows(direct):
        return f"The replies in {source} are not in a list of records. {_ONE_RECORD}"
    if len(found) > 1:
        lines = [f"More than one field of {source} could hold the replies. Choose one with its flags:"]
    elif found:
        lines = [f"It is not clear that {source} holds replies. If this field does, pass its flags:"]
    else:
        lines = [f"No field of {source} looks like a model's reply. If one of these is, pass its flags:"]
    offered = {_flags(each.settings, given): each for each in found}
    lines += _listed([_choice(flags, each.replies, _remark(each)) for flags, each in offered.items()])
    if others := list_fields(documents, without=offered):
        lines += ["Its other fields are:", *others] if found else others
    if documents.is_lone and len(direct) == len(found) != 1 and not any("--records" in line for line in others):
        lines.append(_ONE_RECORD)
    return "\n".join(lines)


def _are_rows(found: list[Proposal]) -> bool:
    """Whether the candidates of one record are many replies, of which any flag would score just one."""
    last_keys = [parse_path(each.settings.get("reply") or each.settings.get("messages", "?"))[-1] for each in found]
    return any(each.is_first_of_several for each in found) or len(last_keys) - len(set(last_keys)) > 1


def list_fields(documents: Documents, without: Collection[str] = ()) -> list[str]:
    """A line for each plain value and transcript that could be named, with the longest first."""
    fields = [
        field
        for field in fields_of(documents.records, lists_may_grow=documents.is_lone)
        if field.is_transcript or not (field.mostly_of(dict) or field.mostly_of(list))
    ]
    fields.sort(key=lambda field: -len(example(field.values)) if field.present else 0)
    by_flags = {_flags(_naming(field, documents), {}): field for field in fields}
    return _listed([_choice(flags, field.values) for flags, field in by_flags.items() if flags not in without])


def _listed(lines: list[str]) -> list[str]:
    return lines[:_LISTED] + ([f"  and {len(lines) - _LISTED:,} more"] if lines[_LISTED:] else [])


def _naming(field: Field, documents: Documents) -> Settings:
    inner = field.path.removeprefix(f"{field.list_path}[0].")
    if inner != field.path and documents.file.is_json and not documents.file.records:
        return {"records": field.list_path, "reply": inner}
    return {"reply": field.path}


def _flags(settings: Settings, given: Settings) -> str:
    """`--reply` also takes a transcript."""
    reply = settings.get("messages") or settings.get("reply")
    flags = {"records": settings.get("records"), "reply": reply, "format": None if reply else settings.get("format")}
    return " ".join(f"--{flag} {shlex.quote(value)}" for flag, value in flags.items() if value and flag not in given)


def _remark(reading: Proposal) -> str:
    if reading.is_first_of_several:
        return " (only the first of several in each record)"
    if reading.field and reading.field.mostly(is_printed_object):
        return " (a printed object, which is scored whole; to score a text inside it, save the file as JSON lines)"
    return ""


def _choice(flags: str, values: list[Any], remark: str = "") -> str:
    return f"  {flags:<30}  {example(values)}{remark}"


def example(values: list[Any]) -> str:
    text = next((text for value in values if (text := as_text(value)) and text.strip()), None)
    return "(empty)" if text is None else shortened(" ".join(text[:1000].split()), 70)
