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

# What may end a text that was cut in a sentence: a word, a mark that leads on, or a list's next mark.
_OPEN_END = r"""(?:\p{L}\p{M}*|[0-9,，、،:：(\[“=]|\pL[-'’]| [-—–+*/"$]|\s\*\*|\n\s*(?:[0-9]+\.|[-*]|#+))$"""
_LEADS_ON = re.compile(r"""(?:[,，、،:：\[“]|(?<![:;-])\(|[^\W\d]-| [-—–+*/="$]| \*\*)$""")
_UNCLOSED = re.compile(r"(?:^| )\((?=\w)[^()]*$|^(?:(?!\*\*).)*(?<!\S)\*\*\w(?:(?!\*\*).)*$")
# English words that no sentence ends with, and others that few do.
_NEVER_LAST = re.compile(
    r"(?:\w[,:]? (?:the|an?|and|or|but|nor|of|your|their|our|my|its|because|whether|although|than|such as|including"
    r"|whose|if|into|it's|you're|I'm)|(?:^|[.!?:] )(?:The|An|And|But|If|When|However|This is|It is|It's))$"
)
_SELDOM_LAST = re.compile(r"\w \w+ (?:to|for|with|by|from|at|as|is|are|was|were|be|that|which|can|will|may|should)$")

_ENDS_SENTENCE = re.compile(r"""[.!?…。！？؟।॥۔։።]["'”’»」)\]*_]*\s*$""")
_INNER_STOP = re.compile(r"""\w \S*(?:[^\W\d_A-Z]{2}|[\d)"”])[.!?]["”)*]* +(?=[^\Wa-z\d])|[。！？।؟]""")
# An address, a tag, a file's name or a formula needs no stop after it, and Thai has none.
_NEEDS_NO_STOP = re.compile(r"(?:[#@/\\_]|[a-z]\.)\w[!-~]*$|[\u0e00-\u0eff]$|[\w.]\$$")
_STATES_A_VALUE = re.compile(r"(?:[:=：]|\bis)[\s*]*[^\sa-z]\S*(?: \S+)?$|(?:[:=：]|(?i:answer is))[\s*]*\w+$")
_CODE_LIKE = re.compile(
    r"^(?:\t|    |\$ )|[{}|]|\w\(|_\w| --?[a-z]|(?i:^(?:select\b.*\bfrom|insert into|update \w+ set)\b)"
)
_SIGN_OFF = re.compile(r"(?i)\W*(?:\w+ ){0,3}(?:regards|sincerely|best|thanks|you|wishes|cheers|yours|truly|love),\W*")
WORD = f"[{UNSPACED}]{{1,2}}|[^\\s{UNSPACED}]+"
_LONG_LINE = 11  # words; a headline or a query has fewer


def open_code(texts: pl.Series) -> pl.Series:
    """Whether a line opens a code block that is never closed. A fence in a sentence is only being talked about."""
    rows = (texts.str.count_matches(f"{spans.FENCE}[`~]*") % 2 == 1).arg_true()
    closed = rf"(?ms)^[ \t]*{spans.FENCE}[`~]*.*?{spans.FENCE}[`~]*"
    opening = rf"(?m)^[ \t]*{spans.FENCE}`*(?:[\w+#-]+\s*$|\s*\n\s*\S)|:\s*{spans.FENCE}\w*(?:\n|\z)"
    return marked(rows.filter(spans.without(texts.gather(rows), closed).str.contains(opening)), len(texts))


def open_json(texts: pl.Series) -> pl.Series:
    """Whether the text ends inside a JSON document that starts a line."""
    rows = texts.str.contains(_OPENS_JSON).arg_true()
    prose = spans.without(texts.gather(rows), rf"(?m:^)[ \t]*{spans.CODE_BLOCK}")
    document = prose.str.extract(f"(?:{_OPENS_JSON})(?s:.*)", 0).str.replace_all(_STRING, "")
    depth = document.str.count_matches(r"[\[{]").cast(pl.Int64) - document.str.count_matches(r"[\]}]")
    return marked(rows.filter(depth > 0), len(texts))


def may_break_in_a_sentence(texts: pl.Series) -> pl.Series:
    ends = texts.str.strip_chars_end()
    # One word alone is a label.
    return ends.str.tail(8).str.contains(_OPEN_END) & ends.str.contains(rf"\S\s|[{UNSPACED}]{{8}}")


def breaks_in_a_sentence(text: str) -> bool:
    """Of a text that does not end in a stop."""
    *above, line = text.rstrip()[-3000:].split("\n")
    earlier = [each.rstrip() for each in above if each.strip()]
    mark = re.match(spans.LIST_MARK, line + " ")
    said = line[mark.end() if mark else 0 :].strip()[-400:]
    words = re.findall(WORD, said)
    if not said.strip("*#"):
        return bool(earlier)
    if said.startswith("|"):
        return bool(earlier) and earlier[-1].endswith("|")
    if _LEADS_ON.search(said[-3:]):
        return (len(words) > 2 or bool(earlier)) and not _SIGN_OFF.fullmatch(said)
    if _NEVER_LAST.search(said[-40:]) and not re.search(r"(?i:answer(?: is|:)|option) a$", said):
        return len(words) > 2 or said[0].isupper()
    if _NEEDS_NO_STOP.search(said) or (said[-1] in "'’" and re.search(r"(?<!\w)['‘]", said)):
        return False
    if _UNCLOSED.search(said):
        return True
    items = [each for each in earlier if re.match(spans.LIST_MARK, each) and not each.rstrip("*").endswith(":")]
    if mark and items:
        return all(map(_ENDS_SENTENCE.search, items[-2:])) or bool(_SELDOM_LAST.search(said[-40:]))
    if mark and "1" in mark[0] and earlier and earlier[-1].endswith(":"):  # a list was announced, and has one item
        return True
    if _STATES_A_VALUE.search(said) or _CODE_LIKE.search(re.sub(spans.CODE_SPAN, "", said if mark else line)):
        return False
    if _INNER_STOP.search(said):
        return True
    if _is_no_sentence(words):
        return False
    has_stops = any(map(_ENDS_SENTENCE.search, earlier))
    if above and above[-1].strip() and not mark and not _ENDS_SENTENCE.search(above[-1]):
        # A line of a poem or of an address is like the one above it, unless that leads on to a stop.
        if earlier[-1].endswith(","):
            return has_stops and len(words) > 2 and not _SIGN_OFF.fullmatch(earlier[-1])
        if not earlier[-1].endswith((":", "**")) and not earlier[-1].startswith("#"):
            return len(words) > 2 * _LONG_LINE
        has_stops = has_stops and len(words) > 4
    return (has_stops and len(words) > 1) or len(words) >= _LONG_LINE or bool(_SELDOM_LAST.search(said[-40:]))


def _is_no_sentence(words: list[str]) -> bool:
    """A title or a name has capitals, a list of keywords has commas, and a credit or a heading starts with a mark."""
    line = " ".join(words)
    if line.isupper() and len(words) > 4:
        return False
    running = sum(word[0].isalpha() and not word[0].isupper() for word in words[1:])
    is_list = line.count(",") > 1 and line.count(",") * 3 > len(words)
    return running * 2 < len(words) - 1 or is_list or line.startswith(("#", "-", "—", "–", "~", "©"))
