"""The spans of a text that are not its prose, as regexes. Each check names those that it leaves out.

Polars and Python's `re` read all of them alike.
"""

import polars as pl

FENCE = "(?:```|~~~)"
# A reply that is cut off leaves its last block open.
CODE_BLOCK = r"(?s:```.*?(?:```|$)|~~~.*?~~~)"
_LINE_WITHOUT_FENCE = r"(?:[`~]{0,2}[^`~\n])*[`~]{0,2}"
# A whole text whose fences are plain pairs.
FENCES_CLOSE = rf"^(?:{_LINE_WITHOUT_FENCE}\n|```[^`\n]*\n(?:{_LINE_WITHOUT_FENCE}\n)*```\r?\n)*{_LINE_WITHOUT_FENCE}$"
CODE_SPAN = r"(?:``[^\n]+?``|`[^`\n]+`)"
CODE = f"(?:{CODE_BLOCK}|{CODE_SPAN})"

# What follows a link's words, from their closing bracket.
LINK_TARGET = r"(?:\](?:\((?:[^()\n]|\([^()\n]*\))*\)|\[[^\[\]\n]*\]))"
# Enough to look past one. `urls.py` finds just where each ends.
URL = r"(?:(?:(?i:https?|ftp)://|www\.)[!#-'*-;=?-Z^-~]+)"
EMAIL = r"(?:[A-Za-z0-9._+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+)"

SOURCE_WORD = (
    r"(?i:sources?|doc(?:ument)?s?|ref(?:erence)?s?|cit(?:e|ation)s?|passages?|context|chunk|quelle|fuente|fonte"
    r"|источник|来源|來源|文档|资料|出典|資料|출처)"
)
PAGE = r"(?:[,;]\s?(?:pp?\.|pages?)\s?\d+(?:[-–]\d+)?)"
SOURCE_LABEL = rf"{SOURCE_WORD}[\s.:#_-]*"
_CITED = rf"\^?(?:{SOURCE_LABEL}|[S#])?\d{{1,3}}{PAGE}?"
_MORE_CITED = rf"(?:(?: ?[-‐‑–—,，;、:] ?|,? (?:and|&) ){_CITED})*"
_TITLE = r"[^\[\]【】()（）\n]{0,200}"
OPENING_BRACKET, CLOSING_BRACKET = r"[\[【［〔]", r"[\]】］〕]"
# A marker that cites by number, such as [1, 3], 【4:0†source】 or (Source 2). Only a label makes room for a title.
CITATION = (
    rf"(?:{OPENING_BRACKET}\**{_CITED}{_MORE_CITED}(?:†{_TITLE})?\**\\?{CLOSING_BRACKET}"
    rf"|[\[【［〔(（]{SOURCE_LABEL}\d{{1,3}}{PAGE}?{_MORE_CITED}(?::\s{_TITLE})?[\]】］〕)）])"
)

# A reader takes these for bullets, though Markdown does not.
BULLETS = "•◦‣⁃∙·・●○▪▫■□◆◇▸►▶➤➢✓✔"
_LINE_START = r"(?m:^)[ \t>#]*[*_]{0,3}"
# As in "2. ", "**2.1)** " and "(2) ".
LIST_NUMBER = rf"(?:{_LINE_START}\(?\d{{1,3}}(?:\.\d+)*[.)][*_]{{0,3}}[ \t])"
LIST_MARK = (
    rf"(?:{LIST_NUMBER}|(?m:^)[ \t>]*[-+*{BULLETS}][ \t]"
    rf"|{_LINE_START}(?:(?i:step|part|section) \d+|[IVX]{{1,4}}|[a-zA-E])[.)][*_]{{0,3}}[ \t])"
)

TAG = r"(?:</?[A-Za-z][A-Za-z0-9:-]*(?:\s[^<>]*)?/?>|<!--[^<>]*-->)"
# These part the words on either side. Any other tag leaves them joined.
BREAKING_TAG = r"(?i:</?(?:br|hr|p|div|li|tr|td|th|h[1-6])(?:\s[^<>]*)?/?>)"
ENTITY = r"(?:&(?:[A-Za-z][A-Za-z0-9]{1,30}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});)"


def without(texts: pl.Series, *spans: str, leaving: str = " ") -> pl.Series:
    """The texts with `leaving` in the place of each such span. Of two that overlap, the earlier counts."""
    return texts.str.replace_all("|".join(spans), leaving)
