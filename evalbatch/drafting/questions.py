"""What `init` says when it drafts nothing: what the file is, and the flags that were seen to read it."""

import shlex
from collections.abc import Iterator
from typing import Any

from evalbatch.drafting.fields import Field, fields_of
from evalbatch.drafting.names import INPUTS, Meaning, last_word
from evalbatch.drafting.proposals import USE_A_FUNCTION, Proposal
from evalbatch.drafting.sampling import Documents, Settings
from evalbatch.drafting.trial import works
from evalbatch.logs.parsed import as_text
from evalbatch.text.masking import Masker
from evalbatch.words import first_few, shortened

_LISTED = 12


def question(found: list[Proposal], documents: Documents, given: Settings, patterns: list[str]) -> str:
    source = ", ".join(patterns)
    fields = fields_of(documents.records)
    obstacles = [*_trees(fields), *(each.obstacle for each in found if each.obstacle)]
    wrapped = [
        f"`{field.path}` holds whole responses, dialogues or printed objects, in an unknown form. {USE_A_FUNCTION}"
        for field in [*(each.field for each in found), *(() if found else fields)]
        if field and field.is_wrapped and field.meaning not in (*INPUTS, Meaning.DETAIL)
        if field.has_words or field.meaning is not Meaning.UNKNOWN
    ]
    offered = [each for each in found if _is_safe(each, documents) and (each.is_enough or not obstacles)]
    hints = {_flags(each.settings, given): _sample(each) for each in offered[:_LISTED] if works(each, patterns)}
    causes = [*obstacles, *wrapped][:1]
    if not hints and causes:
        return f"{source} cannot be read as it is. {Masker().text(causes[0])}"
    if not hints:
        return f"No field of {source} looks like a model's reply. {list_fields(fields)}"
    if len(hints) > 1:
        opening = f"More than one field of {source} could hold the replies. Choose one with its flags:"
    else:
        opening = f"It is not clear that {source} holds replies. If this field does, pass its flags:"
    more = [f"  and {len(offered) - _LISTED:,} more"] if offered[_LISTED:] else []
    return "\n".join([opening, *(f"  {flags:<30}  {sample}" for flags, sample in hints.items()), *more, *causes])


def _trees(fields: list[Field]) -> Iterator[str]:
    paths = {field.keys for field in fields}
    for *holder, key in paths:
        if key == "children" and (*holder, "message") in paths:
            yield f"It holds each conversation as a tree of messages, as ChatGPT's export does. {USE_A_FUNCTION}"


def _is_safe(proposal: Proposal, documents: Documents) -> bool:
    """A hint scores no wrapper, and does not pass one of a document's many replies for all of them."""
    is_one_of_many = documents.is_lone and "records" not in proposal.settings and proposal.is_first_of_several
    return not (proposal.obstacle or is_one_of_many or (proposal.field and proposal.field.is_wrapped))


def list_fields(fields: list[Field]) -> str:
    """By name alone, since none was seen to hold replies."""
    texts = [field for field in fields if field.is_text and last_word(field.keys[-1]) not in ("id", "role", "model")]
    paths = [field.path for field in texts if field.meaning not in INPUTS or field.path == "message"]
    listed = f"If a model wrote one of these, name it with --reply: {first_few(paths, 2 * _LISTED)}. "
    return (listed if paths else "") + USE_A_FUNCTION


def _flags(settings: Settings, given: Settings) -> str:
    """`--reply` also takes a transcript."""
    reply = None if "group_by" in settings else settings.get("messages") or settings.get("reply")
    flags = {"records": settings.get("records"), "reply": reply, "format": None if reply else settings.get("format")}
    return " ".join(f"--{flag} {shlex.quote(value)}" for flag, value in flags.items() if value and flag not in given)


def _sample(proposal: Proposal) -> str:
    remark = " (only the first of several in each record)" if proposal.is_first_of_several else ""
    return example(proposal.replies) + remark


def example(values: list[Any]) -> str:
    text = next((text for value in values if (text := as_text(value)) and text.strip()), None)
    return "(empty)" if text is None else shortened(" ".join(Masker().text(text, 0, 300).split()), 70)
