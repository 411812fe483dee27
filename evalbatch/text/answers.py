"""Which of a reply's numbers is its answer: the one that it states as such, or else the last."""

import polars as pl

from evalbatch.text.matches import matches
from evalbatch.text.numbers import NUMBER, numbers_in
from evalbatch.values.column import TEXT

_IN_NAME = pl.col("in_name")
# What may stand between the announcement and the number: markup, a sign of money, a hedge, or `x =`.
_LEAD_IN = "|".join(
    [
        r"[\s*_`\"'“:：$(\[{~≈=+>\p{So}\ufe0f]|<[a-z]{1,6}>",
        r"\\[(\[]|\\(?:text|math)(?:bf|rm)?\{|\\approx|\\displaystyle",
        r"[A-Z]{1,3}\$|USD|EUR|Rs\.?|[A-Za-z] ?=|[约約]",
        r"(?i-u:about|around|approximately|roughly|exactly|therefore|thus|indeed|simply|actually),?",
    ]
)
_LINE_START = r"(?m:^)[ \t#*_>\p{So}\ufe0f-]*"
_ANNOUNCEMENT = "|".join(
    [
        r"(?:(?:the|my|our|final|correct|right) |(?m:^)|[.!,] )answer\**"
        r"(?:(?: to [a-z ]{1,30})? (?:is|would be|should be)|['’]s)",
        rf"""(?:{_LINE_START}|[.!] [*_]*|(?:the|my|final|correct) |")(?:final_)?answer["*_]* ?[:=]""",
        rf"{_LINE_START}(?:final )?answer[*_]*(?: *\r?\n| [-–—] )",  # as a heading
        r"(?:antwort|réponse|respuesta|resposta|risposta|antwoord|ответ|jawabannya|cevap)"
        r"(?: final[e]?| correct[ae]?)?(?:[*\s]*:| (?:ist|lautet|est|es|é|è|is|adalah|—) )",
        r"(?:答案|答え|正解|정답|답)(?:[是为為は은]|\**[:：])|答[:：]|उत्तर(?: है|:)?|(?:الجواب|الإجابة)(?: هو| هي|:)",
    ]
)
_ANNOUNCEMENT = f"(?i:{_ANNOUNCEMENT})"
_UNIT = r"(?:[%°)$*]|[ ]?[A-Za-z/]+){0,2}"
_OPERATOR = r"(?:[-‐‑–−+×÷*/=]|\\times|\\cdot|\\div)"
# A number and all that is joined to it: by arithmetic, as a range, or as another guess.
_JOINED = rf"(?:{_UNIT} *{_OPERATOR}| x| or| to|分[之の]|\)?\^)[ ($]*(?:\\sqrt\{{|√)?{NUMBER}"
_STATEMENT = rf"(?:{_LEAD_IN})*{NUMBER}(?:{_JOINED})*"
# An answer that is spelled out cannot be read, and the text's last digits must not stand in for it.
_IN_WORDS = (
    r"(?i-u:(?:zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]+teen|(?:twen|thir|for|fif|six|seven"
    r"|eigh|nine)ty)\b|one[.,])(?:[a-z-]* \(\d+\))?"
)
_INSIDE_BRACES = r"(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*"
_BOX = r"\\(?:boxed|fbox)\s*\{"
# In a box, these make the number a part of a formula: an operator, a function, or a variable that it multiplies.
_FORMULA = (
    r"[<>≤≥≠]|\\(?:[lg]eq?|neq?|[lg]t|sin|cos|tan)(?-u:\b)"
    r"|^[-−] |(?:^|[^\d.])[a-z] ?[-−+] ?\d|\d(?:!|[inxyz]\s*$)"
)
# After these, a number is not what the text gives as its result.
_DENIED = r"(?-u:\b)(?:not|n't)[*_ ]+$"
_AFTER_A_NAME = r"\p{Lu}\p{L}*-$"
_IN_A_LARGER_VALUE = r"(?:±|\\pm|\+/-?|(?:is|:) minus|分[之の]) ?$"
# Between two numbers, these make the second the smaller part of one measure, as in 5'11" or 2 hours 30 minutes.
_LARGER_UNIT = r"^(?:['′’]| ?(?:hours?|hrs?|h|feet|foot|ft)(?: and)?) ?$"

# The ways to state an answer, the surest first: how each opens, and what follows.
_WAYS = [
    (_BOX, _INSIDE_BRACES),
    (r"(?i-u:<(?:final_)?answer>)", r"[^<]*(?:<[^/aA][^<]*|</[^aAfF][^<]*)*</"),
    # A heading, such as "#### 2. Method", has words after its number and text below it.
    (
        r"(?:(?m:^)|[ .])####",
        r"[ \t]*[-−$]*\d(?:[^\p{L}\n]*(?m:$)|(?:[\d.,]*\d)? \p{Ll}+\.?(?m:$)|[\d.,]*\d?(?: \p{L}+){1,2}\.?\s*$)",
    ),
    # A line such as "1. First," opens a list of steps. Some more text is kept, which may show a number to be a piece.
    (
        _ANNOUNCEMENT,
        rf"(?:[\s*:]*\n1[.)] |[\s*]*{_IN_WORDS}|{_STATEMENT}(?: ?(?:π|√|\\pi|\\sqrt|\\overline|/ ?[(π√\\]))?)",
    ),
]


def answers(texts: pl.Series) -> pl.DataFrame:
    """For each text, `start`, `written` and `value`, which are null where it has no number.

    `value` alone is null where the answer is not one number, such as `√2`, `12:30` or `12 or 14`.
    """
    rows = texts.to_frame("text").with_row_index("row")
    parts = []
    for opening, content in _WAYS:
        stated = _last_stated(rows, opening, content)
        parts.append(stated)
        rows = rows.join(stated, on="row", how="anti")
    # A box that was left empty says that there is no answer, so the last number must not stand in for one.
    unstated = pl.when(~TEXT.str.contains(rf"{_BOX}\s*\}}")).then(TEXT)
    parts.append(rows.with_columns(text=unstated, offset=pl.lit(0, pl.Int64), is_vague=False))
    part = pl.concat(parts).sort("row")
    numbers, before = numbers_in(part["text"]).filter(~_IN_NAME), pl.col("before")
    # The 40 of "42, not 40" and the 4 of GPT-4 give way to any other number.
    is_aside = before.str.contains(f"{_DENIED}|{_AFTER_A_NAME}")
    last = pl.concat([numbers.filter(is_aside), numbers.filter(~is_aside)]).unique("row", keep="last")
    stands_alone = ~before.str.contains(f"{_DENIED}|{_IN_A_LARGER_VALUE}")
    stands_alone &= ~(before.str.contains(_LARGER_UNIT) & (pl.col("start") > before.str.len_chars()))
    is_vague = pl.col("is_vague")
    return part.join(last, on="row", how="left", maintain_order="left").select_seq(
        start=pl.col("offset") + pl.when(is_vague).then(0).otherwise("start"),
        written=pl.when(is_vague).then(TEXT.str.strip_suffix("</").str.strip_chars_end()).otherwise("written"),
        value=pl.when(~is_vague & stands_alone).then(pl.col("values").list.first()),
    )


def _last_stated(rows: pl.DataFrame, opening: str, content: str) -> pl.DataFrame:
    """The rows that state an answer in this way, each with the `text` that holds it and that text's `offset`."""
    rows = rows.filter(TEXT.str.contains(opening))
    if rows.is_empty():
        return rows.with_columns(offset=pl.lit(0, pl.Int64), is_vague=False)
    written = pl.col("written")
    states_nothing = written.str.contains(rf"\n1[.)] $|^{_BOX}\s*$")
    found = matches(rows["text"], opening + content).filter(~states_nothing)
    found = found.unique("row", keep="last").select_seq(
        row=pl.lit(rows["row"]).gather("row"),
        text=written.str.replace(opening, ""),
        end=pl.col("start") + written.str.len_chars(),
    )
    # The result of a calculation follows its last `=`.
    found = found.with_columns_seq(text=TEXT.str.replace(r"(?s)^.*=", "").str.strip_chars_start())
    # What opens with a number states that number, and the words after it only explain.
    explanation = TEXT.str.replace(f"^{_STATEMENT}", "")
    explains = (explanation != TEXT) & explanation.str.contains(r"^[\s,.*$]*(?:\(|\\text\{)? ?\p{L}{2}")
    statement = pl.when(explains).then(TEXT.str.strip_suffix(explanation)).otherwise(TEXT)
    found = found.select_seq("row", text=statement, offset=pl.col("end") - TEXT.str.len_chars())
    numbers = numbers_in(found["text"]).filter(~_IN_NAME)["row"]
    has_several = pl.int_range(pl.len(), dtype=pl.UInt32).is_in(numbers.filter(numbers.is_duplicated()).implode())
    is_sentence = TEXT.str.contains(r"^[\s*]*\p{L}{2}")
    is_formula = TEXT.str.contains(_FORMULA) & (opening == _BOX)
    return found.with_columns_seq(is_vague=(has_several | is_formula) & ~is_sentence)
