"""Figures that a notebook can draw. The HTML is made from their Markdown, so the two always agree."""

from evalbatch.analysis.comparison.changes import Comparison
from evalbatch.analysis.explain.findings import Explanation
from evalbatch.analysis.figures.summary import Summary
from evalbatch.render.blocks import Block
from evalbatch.render.layouts import comparison_blocks, explanation_blocks, summary_blocks
from evalbatch.render.markdown import as_markdown


class NotebookSummary(Summary):
    def _repr_html_(self) -> str:
        return _as_html(summary_blocks(self))


class NotebookExplanation(Explanation):
    def _repr_html_(self) -> str:
        return _as_html(explanation_blocks(self))


class NotebookComparison(Comparison):
    def _repr_html_(self) -> str:
        return _as_html(comparison_blocks(self))


def _as_html(blocks: list[Block]) -> str:
    from markdown_it import MarkdownIt

    return str(MarkdownIt("commonmark", {"html": False}).enable("table").render(as_markdown(blocks)))
