"""`links`, by CommonMark. Regexes settle the replies whose links are plain, and a parser gets the rest."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import Result
from evalbatch.checks.base.value_check import CountCheck
from evalbatch.options import RowList
from evalbatch.text.markup import markdown_parser
from evalbatch.text.spans import FENCE, FENCES_CLOSE
from evalbatch.text.urls import ENDING_PUNCTUATION, url_spans
from evalbatch.values.column import TEXT
from evalbatch.values.series import marked, patched, repeated


def _has(pattern: str) -> pl.Expr:
    return TEXT.str.contains(pattern)


_PLAIN_LINK = r"""\[[^\[\]\\`<\r\n]*\]\([^\s\x00-\x1f\x7f()<>\[\]\\`;"']+\)"""
_AUTOLINK = r"<(?:[A-Za-z][A-Za-z0-9+.-]+:|[^\s<>]+@)[^\x00-\x20<>]*>"
_BLOCK_START = r"(?m:^)[ \t>*+0-9.)-]*"
_DEFINITION = rf"""{_BLOCK_START}\[(?s:[^\]\\]|\\.)*\]:[\s>]*(?:<|[^ \t\r\n]+[ \t]*(?:[\r\n"'(]|$))"""
_MAY_HAVE_LINKS = rf"\]\(|\]:|{_AUTOLINK}"
_IN_DOUBT = "|".join(
    [
        _DEFINITION,
        _AUTOLINK,
        rf"{_BLOCK_START}<(?:[!?]|(?i:script|pre|style|textarea))",  # HTML blocks that outlast a blank line
        r"(?:[`<\\]|~~~)(?:[^\n]|\n[ \t\r]*[^ \t\r\n])*\]\(",  # code, HTML or an escape opens earlier in the paragraph
        r"(?:\t|    )[^\n]*\]\(",  # indented code
        r"!\[|\r[^\n]",
    ]
)
_HTML_TARGET = re.compile(r"""(?i)\s(?:href|src)\s*=\s*["']?([^\s"'>]+)""")


def _all_links_are_plain(found: pl.DataFrame) -> pl.Series:
    same_count = TEXT.str.count_matches("](", literal=True) == pl.col("count")
    plain = found.select(same_count & ~_has(_IN_DOUBT)).to_series()
    # With every fence closed in pairs, a link after the last one is outside them all.
    fences_are_plain = _has(FENCES_CLOSE) & ~_has(rf"(?s)\]\(.*{FENCE}|(?m:^ {{0,3}}<[A-Za-z/])")
    fenced = (plain & found["text"].str.contains(FENCE)).arg_true()
    return patched(plain, fenced, found[fenced].select(fences_are_plain).to_series())


def parse_links(text: str) -> tuple[int, list[str]]:
    """The count of links, and every URL outside code."""
    environment: dict[str, Any] = {}
    count, urls, prose = 0, [], []
    for token, in_image in _flattened(markdown_parser(inline=True).parse(text, environment)):
        count += token.type == "link_open" and not in_image
        if token.type in ("link_open", "image"):
            urls.append(token.attrs.get("href", token.attrs.get("src")))
        if token.type.startswith("html"):
            urls += _HTML_TARGET.findall(token.content)
        # Emphasis marks are put back, since they may be part of a bare URL.
        is_prose = token.type in ("text", "text_special", "html_inline", "html_block")
        prose.append(token.content if is_prose else token.markup if token.tag in ("em", "strong") else " ")
    urls += [reference["href"] for reference in environment.get("references", {}).values()]
    joined = "".join(prose)
    return count, urls + [joined[start:end] for start, end in url_spans(joined)]


def _flattened(tokens: list[Any], in_image: bool = False) -> Iterator[tuple[Any, bool]]:
    for token in tokens:
        yield token, in_image
        yield from _flattened(token.children or [], in_image or token.type == "image")


def _comparable(url: pl.Expr) -> pl.Expr:
    """The scheme and the host ignore case, and a sentence's punctuation is not part of a URL."""
    start = url.str.extract(r"^[^/?#]*//[^/?#]*", 0).fill_null("")
    return start.str.to_lowercase() + url.str.slice(start.str.len_chars()).str.strip_chars_end(ENDING_PUNCTUATION)


def _host(url: pl.Expr) -> pl.Expr:
    lower = url.str.to_lowercase().str.replace(r"^www\.", "//www.")
    host = lower.str.extract(r"^(?:(?:https?:|ftp:)?//(?:[^/?#\\]*@)?|mailto:[^@,?]*@)([^/?#:\\]*)")
    return "." + host.str.strip_suffix(".")


class Links(CountCheck):
    """The count of links is within the limits, and every URL outside code is allowed."""

    name = "links"

    allowed: RowList | None = None
    domains: RowList | None = None

    def examine(self, inputs: CheckInput) -> Result:
        checks_urls = self.allowed is not None or self.domains is not None
        texts = inputs.frame["text"]
        places = texts.str.contains(
            _MAY_HAVE_LINKS + (r"|:\\?/\\?/|(?i:www\.|href\s*=|src\s*=)" if checks_urls else "")
        ).arg_true()
        found = texts.gather(places).to_frame("text").with_columns(count=TEXT.str.count_matches(_PLAIN_LINK))
        settled = _all_links_are_plain(found)
        if checks_urls:
            urls = TEXT.str.extract_all(_PLAIN_LINK).list.eval(
                pl.element().str.splitn("](", 2).struct[1].str.strip_suffix(")")
            )
            found = found.with_columns(urls=urls)
            # A bare URL may hide behind an escape or an entity, so those go to the parser too.
            bare = r"(?:^|[^(]|[^\]]\()(?i:https?|ftp)\\?:|(?i:href|src)\s*=|(?:^|[^/])(?i:www\.)|&#?\w+;"
            settled &= ~found["text"].str.contains(bare)
        doubtful = (~settled).arg_true()
        parsed = pl.DataFrame(
            list(map(parse_links, found["text"].gather(doubtful))),
            {"count": pl.UInt32, "urls": pl.List(pl.String)},
            orient="row",
        )
        counts = patched(
            pl.zeros(len(texts), pl.UInt32, eager=True), places, patched(found["count"], doubtful, parsed["count"])
        )
        counted = self.require_count(inputs, counts, "link", "links")
        if not checks_urls:
            return counted
        by_regex = found.select(place=places, url="urls").filter(settled)
        urls_found = pl.concat([by_regex, parsed.select(place=places.gather(doubtful), url="urls")]).explode("url")
        return Result.first_of(self._require_allowed(inputs, urls_found), counted)

    def _require_allowed(self, inputs: CheckInput, urls: pl.DataFrame) -> Result:
        each = replace(inputs, frame=inputs.frame[urls["place"]].with_columns(urls["url"]))
        allowed = self._is_listed(each.frame) | self._in_domains(each.frame)
        # A reply may have many URLs, and only the first that is not allowed is worth looking for in its text.
        each = each.with_columns(place=urls["place"]).where(~allowed.fill_null(False))
        each = each.where(pl.col("place").is_first_distinct())
        url = pl.col("url")
        # Null where Markdown spells the URL with escapes.
        starts = [text.find(url) for text, url in each.frame.select("text", "url").iter_rows()]
        start = pl.lit(pl.Series(starts, dtype=pl.Int64)).replace(-1, None)
        return each.require(
            repeated(False, each.frame.height),
            "has a URL that is not allowed: {}",
            url.str.head(200),
            found=url,
            start=start,
            length=pl.when(start.is_not_null()).then(url.str.len_chars()),
        )

    def _is_listed(self, urls: pl.DataFrame) -> pl.Series:
        if self.allowed is None:
            return repeated(False, urls.height)
        listed = self.option("allowed").cast(pl.List(pl.String)).list.eval(_comparable(pl.element().str.strip_chars()))
        is_listed = pl.col("listed").list.contains(_comparable(pl.col("url")))
        return urls.with_columns(listed=listed).select(is_listed).to_series()

    def _in_domains(self, urls: pl.DataFrame) -> pl.Series:
        if self.domains is None:
            return repeated(False, urls.height)
        domains = self.option("domains").cast(pl.List(pl.String))
        pairs = urls.with_row_index("at").select("at", host=_host(pl.col("url")), domain=domains).explode("domain")
        written = pl.col("domain").str.strip_chars().str.to_lowercase()
        domain = "." + written.str.replace(r"^(?:\w+://)?\*?\.?", "").str.strip_suffix("/")
        return marked(pairs.filter(pl.col("host").str.ends_with(domain))["at"].unique().sort(), urls.height)
