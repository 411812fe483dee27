"""Figures that a notebook can draw. The HTML is made from their Markdown, so the two always agree."""

from evalbatch.analysis.comparison.changes import Comparison
from evalbatch.analysis.figures.summary import Summary
from evalbatch.render.markdown import comparison_markdown, summary_markdown


class NotebookSummary(Summary):
    def _repr_html_(self) -> str:
        return _as_html(summary_markdown(self))


class NotebookComparison(Comparison):
    def _repr_html_(self) -> str:
        return _as_html(comparison_markdown(self))


def _as_html(markdown: str) -> str:
    from markdown_it import MarkdownIt

    return str(MarkdownIt("commonmark", {"html": False}).enable("table").render(markdown))
