"""The reasoning that a model writes before its reply."""

import polars as pl

from evalbatch.text.spans import FENCE
from evalbatch.values import exact
from evalbatch.values.series import patched

_NAMES = ("think", "thinking", "thought", "thoughts", "reasoning", "reflection", "scratchpad", "seed:think", "mm:think")
_PAIRS = [
    *((f"<{name}>", f"</{name}>") for name in _NAMES),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
    ("<|start|>assistant<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
    ("<|channel>thought", "<channel|>"),
]
_OPENER, _CLOSER = (f"(?i:{'|'.join(map(pl.escape_regex, tags))})" for tags in zip(*_PAIRS, strict=True))
REASONING_TAG = f"{_OPENER}|{_CLOSER}"
_BLOCK = "|".join(f"{pl.escape_regex(opener)}.*?(?:{pl.escape_regex(closer)}|$)" for opener, closer in _PAIRS)
_LEADING_BLOCKS = rf"(?is)^[\s\ufeff]*(?:(?:{_BLOCK})\s*)+"
# A closing tag in quotes, in code or in the middle of a sentence is only being talked about.
_ENDS_REASONING = rf"""(?:^|[^ `"'“‘(]|[.!?。\n]["'`]? *){_CLOSER}|{_CLOSER}[ \t]*\r?\n"""


def strip_reasoning(texts: pl.Series) -> pl.Series:
    """Remove the blocks of reasoning that open each text. One that is never closed leaves nothing."""
    stripped = _without_first_blocks(texts)
    # Reasoning may name its closing tag, or go on after it. It then ends at the last one on a line of its own.
    rows = (stripped.str.len_bytes() < texts.str.len_bytes()).arg_true()
    rows = rows.filter(stripped.gather(rows).str.contains(_CLOSER))
    rest = stripped.gather(rows)
    goes_on = ~rest.str.contains(f"{_OPENER}|{FENCE}[^`]*{_CLOSER}[^`]*{FENCE}")
    reply = rest.filter(goes_on).str.replace(rf"(?s)^(?:.*\n)?{_CLOSER}[ \t]*\r?\n\s*", "")
    return patched(stripped, rows.filter(goes_on), reply)


def _without_first_blocks(texts: pl.Series) -> pl.Series:
    stripped = texts.str.replace(_LEADING_BLOCKS, "")
    # A chat template may put the opening tag in the prompt, and then the reply has only the closing one.
    rows = (stripped.str.len_bytes() == texts.str.len_bytes()).arg_true()
    rows = rows.filter(texts.gather(rows).str.contains(_CLOSER))
    if rows.is_empty():
        return stripped
    some = texts.gather(rows)
    after = some.str.replace(f"(?s)^.*?{_CLOSER}", "")
    reasoning = some.str.strip_suffix(pl.lit(after))
    ends = (reasoning + after.str.head(3)).str.contains(_ENDS_REASONING) & ~reasoning.str.contains(_OPENER)
    # In a reply that is JSON, the tag is part of a string.
    bracketed = some.str.contains(r"^\s*[\[{]").arg_true()
    ends = patched(ends, bracketed, ends.gather(bracketed) & ~_parse(some.gather(bracketed)))
    return patched(
        stripped, rows.filter(ends), after.filter(ends).str.replace(_LEADING_BLOCKS, "").str.strip_chars_start()
    )


def _parse(texts: pl.Series) -> pl.Series:
    return pl.Series(map(exact.parses, texts), dtype=pl.Boolean)
