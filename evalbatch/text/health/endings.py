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

# What a text that was cut in a sentence ends in: a word, half a character, a mark that leads on, or a list's next mark.
_OPEN_END = r"""(?:\p{L}\p{M}*|[0-9,，、،:：(\[“=\ufffd]|\pL[-'’]| [-—–+*/"$]|\s\*\*|\n\s*(?:[0-9]+\.|[-*]|#+))$"""
_LEADS_ON = re.compile(r"""(?:[,，、،:：\[“\ufffd]|(?<![:;-])\(|[^\W\d]-| [-—–+*/="$]| \*\*)$""")
_UNCLOSED = re.compile(r"(?:^| )\((?=\w)[^()]*$|^(?:(?!\*\*).)*(?<!\S)\*\*\w(?:(?!\*\*).)*$")
# English words that no sentence ends with, and others that few do.
_NEVER_LAST = re.compile(
    r"(?:\w[,:]? (?:the|an?|and|or|but|nor|of|your|their|our|my|its|because|whether|although|than|such as|including"
    r"|whose|if|into|it's|you're|I'm)|(?:^|[.!?:] )(?:The|An|And|But|If|When|However|This is|It is|It's)"
    r"|^(?:This|These|Your|Please|Would|In|For|Overall|Remember))$"
)
_SELDOM_LAST = re.compile(
    r"\S (?:to|for|with|by|from|at|as|upon|between|during|is|are|was|were|be|has|that|which|can|will|may|should)$"
    r"|[A-Z\d)] (?:on|in)$"
)

_LIST_MARK = re.compile(spans.LIST_MARK)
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
    mark = _LIST_MARK.match(line + " ")
    said = line[mark.end() if mark else 0 :].strip()[-400:]
    words = re.findall(WORD, said)
    if not said.strip("*#"):
        return bool(earlier)
    if said.isdecimal() and len(said) < 4 and earlier:  # the number of a list's next item
        return earlier[-1].lstrip().startswith(f"{int(said) - 1}. ")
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
    if mark and any(map(_LIST_MARK.match, earlier)):
        if _SELDOM_LAST.search(said[-40:]) or _is_less_than_earlier_items(line, earlier):
            return True
        return _INNER_STOP.search(said) is not None and not any(map(_INNER_STOP.search, earlier))
    if mark and earlier and earlier[-1].endswith(":") and ("1" in mark[0] or len(words) > 6):
        return True  # a list was announced, and has one item
    if said.startswith("#") and not re.search(r"[\d:]", said):  # a heading like the others, with nothing under it
        return any(each.startswith(said.split()[0] + " ") for each in earlier)
    if _STATES_A_VALUE.search(said) or _CODE_LIKE.search(re.sub(spans.CODE_SPAN, "", said if mark else line)):
        return False
    if _INNER_STOP.search(said):
        return True
    if _is_no_sentence(words):
        return False
    follows_a_block = bool(earlier) and bool(_LIST_MARK.match(earlier[-1]) or re.match(spans.FENCE, earlier[-1]))
    has_stops = follows_a_block or any(map(_ENDS_SENTENCE.search, earlier))
    if above and above[-1].strip() and not mark and not _ENDS_SENTENCE.search(above[-1]):
        # A line of a poem or of an address is like the one above it, unless that leads on to a stop.
        if earlier[-1].endswith(","):
            return has_stops and len(words) > 2 and not _SIGN_OFF.fullmatch(earlier[-1])
        if not earlier[-1].endswith((":", "**")) and not earlier[-1].startswith("#"):
            return len(words) > 2 * _LONG_LINE
        has_stops = has_stops and len(words) > 4
    return (has_stops and len(words) > 1) or len(words) >= _LONG_LINE or bool(_SELDOM_LAST.search(said[-40:]))


def _is_less_than_earlier_items(item: str, earlier: list[str]) -> bool:
    """Whether a list's last item lacks what those before it have: a stop, a label, a body or a further field."""
    lines = [*earlier, item]
    level = [at for at, each in enumerate(earlier) if _indent(each) == _indent(item) and _LIST_MARK.match(each)]
    recent = [earlier[at] for at in level[-2:]] or [*filter(_LIST_MARK.match, earlier)][-2:]
    if all(map(_ENDS_SENTENCE.search, recent)):
        return True
    if len(level) > 1 and ":" not in item and all(":" in each for each in recent):
        return True

    is_numbered = item.lstrip()[0].isdigit()
    below = [lines[at + 1] for at in level[-2:]]
    bodies = [_indent(each) > _indent(item) or (is_numbered and not _LIST_MARK.match(each)) for each in below]
    states_a_total = re.search(r":\W*\d", item)
    if bodies and all(bodies) and (len(bodies) > 1 or is_numbered) and not states_a_total:
        return True

    label = item.partition(":")[0] + ":"
    after_its_like = [lines[at + 1] for at in level if earlier[at].startswith(label)]
    return bool(after_its_like) and all(
        _LIST_MARK.match(each) and _indent(each) >= _indent(item) and not each.startswith(label)
        for each in after_its_like
    )


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_no_sentence(words: list[str]) -> bool:
    """A title or a name has capitals, a list of keywords has commas, and a credit or a heading starts with a mark."""
    line = " ".join(words)
    if line.isupper() and len(words) > 4:
        return False
    running = sum(word[0].isalpha() and not word[0].isupper() for word in words[1:])
    is_list = line.count(",") > 1 and line.count(",") * 3 > len(words)
    return running * 2 < len(words) - 1 or is_list or line.startswith(("#", "-", "—", "–", "~", "©"))
