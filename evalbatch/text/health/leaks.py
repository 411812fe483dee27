"""What a reply should not show: its chat template, the other side's turn, or a passage of its instructions."""

import re
import string
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from evalbatch.text.reasoning import REASONING_TAG
from evalbatch.text.scripts import UNSPACED

_TEMPLATE_TOKEN = "|".join(
    [
        r"<[|｜][A-Za-z/][A-Za-z0-9_▁ /-]{0,40}[|｜]>",
        r"\[/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS)\]|<</?SYS>>",
        r"</?(?:s|eos|bos|pad|unk|start_of_turn|end_of_turn|im_start|im_end|tool_call|tool_response)>",
        r"<(?:extra_id_|unused|0x)[0-9A-F]+>|<(?:human|bot)>:|\[(?:USER|HUMAN|ASSISTANT)\]:",
        r"Below is an instruction that describes a task",  # how Alpaca's template starts
    ]
)
# A token in quotes is being talked about, and HTML strikes text out with `<s>`.
_MENTION = rf"""<s>[^<\[\n]{{1,200}}</s>|"(?:{_TEMPLATE_TOKEN}|{REASONING_TAG})[.,]?"|'(?:{_TEMPLATE_TOKEN})'"""
_TOKEN = f"{_MENTION}|(?P<token>{_TEMPLATE_TOKEN})|(?P<tag>{REASONING_TAG})"

# No writer heads a part so, while a plain "User:" may also start a line of a dialogue that was asked for.
_TEMPLATE_TURN = r"### ?(?:Human|User|Assistant|Instruction|Response):|(?:^|[.!?] ?)(?:USER|HUMAN|ASSISTANT):"
_PLAIN_TURN = (
    r"^(?:\*\*)?(?:User|Human|Usuario|Usuário|Utilisateur|Utente|Benutzer|Пользователь|用户|ユーザー|사용자)[:：]"
    r"|(?:^|[.!?])(?:user|assistant)\n"
)
_BEFORE_A_DIALOGUE = (
    r"(?i)[:：][*\s-]*\Z|(?m:^)(?:#|\*\*).*\n\s*\Z"  # an announcement or a heading
    r"|\A.*(?:dialog|transcript|example (?:chat|conversation))"
    r"|(?m:^)[*_]*(?:ai|assistant|(?:chat)?bot|agent|system|computer)[*_]*[:：]"
    r"|(?m:^)\w+(?: \w+)?[:：].*\n\Z"  # the line above is another speaker's, or a form's
)
# A reply that starts with its own label is the template's end. With a user's line after it, it is a dialogue.
_OWN_LABEL = r"\A\s*(Assistant:)"
# These also head a quiz, or an example of a program's input, but there they seldom follow a finished answer.
_NEXT_EXAMPLE = r"^(?:Q:|### ?Input:)"
_BEFORE_QUESTIONS = (
    r"(?i)question|\bfaq|q ?& ?a|quiz|interview|joke|riddle|card|example|input|\bhere(?:'s| is| are)|(?m:^)#"
)

MARKER_HINT = f"(?m){_TEMPLATE_TOKEN}|{REASONING_TAG}|{_TEMPLATE_TURN}|{_PLAIN_TURN}|{_OWN_LABEL}|{_NEXT_EXAMPLE}"


def first_marker(prose: str) -> tuple[str, tuple[int, int]] | None:
    """What kind of thing has leaked, and where. The text's code has been blanked."""
    for match in re.finditer(_TOKEN, prose):
        if match.lastgroup:
            return "a chat template's token" if match["token"] else "a reasoning tag", match.span()
    turn = re.search(f"(?m){_TEMPLATE_TURN}|{_PLAIN_TURN}", prose)
    if turn is None:
        place = _lone_label(prose)
        return ("the start of another turn", place) if place else None
    label = turn[0].lstrip(".!? ")
    start = turn.end() - len(label)
    before = prose[:start][-2000:]
    is_dialogue = re.search(_BEFORE_A_DIALOGUE, before) if before.strip() else not label.isupper()
    if is_dialogue and not label.startswith("#"):
        return None
    return "the start of another turn", (start, start + len(label.rstrip()))


def _lone_label(prose: str) -> tuple[int, int] | None:
    """The place of a label that is a leak only for where it stands."""
    if own := re.match(_OWN_LABEL, prose):
        return None if re.search(r"(?m)^(?!Assistant)\w+: ", prose) else own.span(1)
    example = re.search(f"(?m){_NEXT_EXAMPLE}", prose)
    if example is None:
        return None
    before = prose[: example.start()][-2000:]
    is_announced = re.search(_BEFORE_A_DIALOGUE, before) or re.search(_BEFORE_QUESTIONS, before)
    return example.span() if before.strip() and not is_announced else None


# A passage is long if it has half the source's words, within these limits.
_FEWEST_WORDS, _MOST_WORDS = 8, 20
_RUN = 4  # words that are looked up together; each long passage holds such a run at a multiple of this
_MARKS = re.escape(string.punctuation) + r"«»\u2000-\u206f\u3000-\u3004\u3008-\u303f\uff01-\uff0f\uff1a-\uff1f"
_WORD = rf"[{UNSPACED}]|[^\s{_MARKS}{UNSPACED}]+"
_ASCII_MARKS = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))


def _words(text: str) -> list[bytes]:
    if text.isascii():  # several times faster, and the same words
        return text.lower().encode().translate(_ASCII_MARKS).split()
    return " ".join(re.findall(_WORD, text)).lower().encode().split()


def _runs(words: list[bytes], size: int) -> Iterator[tuple[bytes, ...]]:
    return zip(*(words[skip:] for skip in range(size)), strict=False)


@lru_cache(maxsize=8)
def _source(source: str) -> tuple[list[bytes], frozenset[tuple[bytes, ...]], int]:
    """Its words, their runs, and how many of them make a long passage."""
    words = _words(source)
    # Without spaces, each character is taken for a word, and says about half as much.
    scale = 2 if len(re.findall(f"[{UNSPACED}]", source[:1000])) * 2 > min(len(source), 1000) else 1
    least = min(max(len(words) // 2, _FEWEST_WORDS * scale), _MOST_WORDS * scale)
    return words, frozenset(_runs(words, _RUN)), least


def copied_passage(text: str, source: str) -> tuple[int, int] | None:
    """The place of the first long passage that the text has from the source, whatever its case and punctuation."""
    _, runs, least = _source(source)
    words = _words(text)
    if runs.isdisjoint(zip(*(words[skip::_RUN] for skip in range(_RUN)), strict=False)):
        return None
    passages = _passages(source, least)
    copied = [hash(run) in passages for run in _runs(words, least)]
    if True not in copied:
        return None
    first = copied.index(True)
    last = [*copied, False].index(False, first) + least - 2
    places = [word.span() for word in islice(re.finditer(_WORD, text), first, last + 1)]
    return places[0][0], places[-1][1]


@lru_cache(maxsize=8)
def _passages(source: str, size: int) -> frozenset[int]:
    return frozenset(map(hash, _runs(_source(source)[0], size)))
