"""Whether a text breaks off, where no log says how it ended.

Many whole replies have no final stop: a label, a list, a poem, a signature. So the last line is held to the
habits of the lines before it.
"""

import re

import polars as pl

from evalbatch.text import spans
from evalbatch.text.scripts import UNSPACED
from evalbatch.values.series import marked

_OPENS_JSON = r"""(?m:^)[ \t]*(?:\[\s*)*\{\s*"|\A\s*(?:\[\s*)*(?:\{\s*\z|\[\s*(?:["{]|[-0-9.]+\s*,|\z))"""
_STRING = r'(?s)"(?:[^"\\]|\\.)*(?:"|\\?\z)'

_STOPS = ".!?…。！？؟।॥۔։።"
_ENDS_SENTENCE = re.compile(rf"""[{_STOPS}]["'”’»」)\]*_]*\s*$""")
_INNER_STOP = re.compile(r"""(?:[^\W\d_]{3}|[\d)"”])[.!?]["”)*]* +(?=[^\Wa-z\d])|[。！？।؟]""")
_LIST_MARK = re.compile(r"\s*(?:[-*+•・]|\d{1,3}[.)、]|[a-z][.)])(?:\s+|$)")
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+")
# English words that no sentence ends with, and others that few do.
_NEVER_LAST = re.compile(
    r"\w[,:]? (?:the|an?|and|or|but|nor|of|your|their|our|my|its|because|whether|although|than|such as|including"
    r"|whose|if|into)$|(?:^|[.!?:] )(?:The|An|And|But|If|In|When|However|This is|It is|It's)$"
)
_SELDOM_LAST = re.compile(
    r" (?:to|in|on|for|with|by|from|at|as|is|are|was|were|be|that|which|can|will|may|should|would|has|have|not)$"
)
# An address, a tag, a file, a quantity and a stated value need no stop after them.
_NEEDS_NO_STOP = re.compile(
    r"(?:[#@/\\_]|\w\.)\w[!-~]*$|(?:[:=：]|\bis)[\s*]*(?:[^\sa-z]\S*(?: \S+)?|\S+)$|[\u0e00-\u0eff]$"
)
_CODE_LIKE = re.compile(r"^(?:\t|    |\$ )|[{};|]|\w\(|_\w| --?\w|(?i:^(?:select\b.*\bfrom|insert into|delete from)\b)")
_SIGN_OFF = re.compile(r"(?i)(?:regards|sincerely|best|thanks|thank you|wishes|cheers|yours\b.*|love|grüßen?),$")
_LONG_LINE = 9  # words


def may_break_in_a_sentence(texts: pl.Series) -> pl.Series:
    ending = texts.str.strip_chars_end().str.tail(8)
    return ending.str.contains(r"(?:\p{L}\p{M}*|[0-9,，、،:：;(\[“'’—–-]|\n\s*(?:[0-9]+\.|[*#]+)| \"|\s\*\*)$")


def open_code(texts: pl.Series) -> pl.Series:
    """Whether a line opens a code block that is never closed. A fence in a sentence is only being talked about."""
    closed = f"(?ms)^[ \\t]*{spans.FENCE}.*?{spans.FENCE}[`~]*"
    odd = texts.str.count_matches(f"{spans.FENCE}[`~]*") % 2 == 1
    rows = odd.arg_true()
    opening = rf"(?m)^[ \t]*{spans.FENCE}(?:[\w+#-]+\s*$|\s*\n\s*\S)"
    is_open = spans.without(texts.gather(rows), closed).str.contains(opening)
    return odd.scatter(rows, is_open)


def open_json(texts: pl.Series) -> pl.Series:
    """Whether the text ends inside a JSON document that starts a line."""
    rows = texts.str.contains(_OPENS_JSON).arg_true()
    prose = spans.without(texts.gather(rows), f"(?m:^){spans.CODE_BLOCK}")
    document = prose.str.extract(f"((?:{_OPENS_JSON})(?s:.*))", 0).str.replace_all(_STRING, "")
    depth = document.str.count_matches(r"[\[{]").cast(pl.Int64) - document.str.count_matches(r"[\]}]")
    return marked(rows.filter(depth > 0), len(texts))


def breaks_in_a_sentence(text: str) -> bool:
    *earlier, line = text.rstrip()[-4000:].split("\n")
    before = [each for each in earlier if each.strip()]
    mark = _LIST_MARK.match(line)
    said = line[mark.end() :] if mark else line.strip()
    words = _WORD.findall(said)
    if not said.strip("*# "):
        return bool(before) and len(said) < 3 and (mark is not None or said != "")
    if line.startswith("|"):
        return bool(before) and before[-1].rstrip().endswith("|")
    if said[-1] in ",，、،([“:：" or said.endswith((' "', " **")):
        return (len(words) > 2 or bool(before)) and not _SIGN_OFF.search(said) and not said.endswith(" :(")
    if said[-1] in "'’;—–-" and not re.search(r"\w(?:-| [—–-])$|^[^'‘]*[^\Ws]['’]$", said[-200:]):
        return False
    if len(words) > 2 and _NEVER_LAST.search(said[-40:]) and not re.search(r"\b(?:is|option|answer:?) a$", said):
        return True
    if _NEEDS_NO_STOP.search(said[-200:]) or _CODE_LIKE.search(said if mark else line):
        return False
    if _INNER_STOP.search(said):
        return True
    seldom_last = _SELDOM_LAST.search(said[-10:]) is not None
    if mark and (items := [each for each in before if _LIST_MARK.match(each) and not each.rstrip().endswith(":")]):
        return all(map(_ENDS_SENTENCE.search, items[-2:])) or (seldom_last and len(words) > 2)
    if not mark and earlier and earlier[-1].strip() and not earlier[-1].rstrip().endswith((":", "**")):
        # A line of a poem or of an address is like the one above it.
        if not _ENDS_SENTENCE.search(earlier[-1]):
            return False
    # A title has capitals, and a list of keywords has commas.
    running = sum(not word[0].isupper() and not word[0].isdigit() for word in words[1:])
    if running * 3 < len(words) - 1 or said.count(",") * 3 > len(words):
        return False
    if any(map(_ENDS_SENTENCE.search, before[-2:])):
        return len(words) >= 2 and not said.startswith(("#", "-", "—", "–", "~"))
    return len(words) >= _LONG_LINE or (seldom_last and len(words) > 3)
