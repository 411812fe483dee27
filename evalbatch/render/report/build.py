"""Gathers what the report shows, and fills the page's templates with it."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from evalbatch import words
from evalbatch.analysis.comparison.runs import compare_runs
from evalbatch.analysis.database.personal_data import masker_of
from evalbatch.analysis.figures.summary import summarise
from evalbatch.analysis.report.drawing import draw_failures
from evalbatch.analysis.report.history import History
from evalbatch.analysis.report.listings import broken_lines, cases_that_never_pass
from evalbatch.analysis.report.trends import Place
from evalbatch.render import comparison_wording, wording
from evalbatch.render.escaping import visible
from evalbatch.render.layouts import failures_command
from evalbatch.render.report.causes import Causes
from evalbatch.render.report.charts import Trend
from evalbatch.render.report.labels import Labels
from evalbatch.render.report.passages import one_line, passage
from evalbatch.render.report.script_data import ScriptData
from evalbatch.render.report.segment_table import FEWEST_ROWS_TO_SHADE, Shading, rules_in_order, with_listed_values
from evalbatch.render.report.verdict import place_of, verdict_of
from evalbatch.render.row_values import not_stored
from evalbatch.version import __version__

_PAGE = Path(__file__).parent / "page"
_STYLES = ("base.css", "overview.css", "charts.css", "rows.css")
_SCRIPTS = ("address.js", "selection.js", "elements.js", "panel.js")
_PAGE_BYTES = 2_500_000
# The rest of the page is drawn first, since the rows get the room that it leaves. No text of a user's has a NUL.
_DATA_GOES_HERE = "\0"


def render_report(history: History, text: bool, mask: bool = True) -> str:
    run, manifest = history.newest, history.newest.manifest
    masker = masker_of(run, mask)
    labels = Labels(masker)
    comparison = compare_runs(history.baseline, run) if history.baseline else None
    verdict = verdict_of(history, comparison, masker, text)
    named = {place for _, place in verdict.blamed()}
    summary = with_listed_values(summarise(run, also=sorted(named, key=repr), search=False), named)
    places = [Place(segment.name, each.value) for segment in summary.segments for each in segment.values]
    has_rows = manifest.keeps("verdicts")
    counts, examples = draw_failures(run, places, text) if has_rows else ([], [])
    causes = Causes(manifest, counts, examples, places, masker, text)

    script = _joined(_SCRIPTS)
    page = _template().render(
        summary=summary,
        history=history,
        verdict=verdict,
        comparison=comparison,
        causes=causes,
        labels=labels,
        masker=masker,
        text=text,
        rule_columns=rules_in_order(summary, verdict.subjects()),
        shade=Shading(summary),
        standing_out=verdict.marked,
        trend=Trend(history.runs, dict(reversed(verdict.blamed())), labels) if len(history.runs) > 1 else None,
        not_stored=not_stored(manifest),
        broken_lines=broken_lines(run) if has_rows else [],
        never_pass=cases_that_never_pass(run) if has_rows and summary.repeats and summary.repeats.never_pass else [],
        style=Markup(_joined(_STYLES)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(_DATA_GOES_HERE),
    )
    data = ScriptData(manifest, summary, causes, labels).within(_PAGE_BYTES - len(page.encode()), examples)
    return data.join(page.rsplit(_DATA_GOES_HERE, 1))


def _joined(files: tuple[str, ...]) -> str:
    return "\n".join((_PAGE / name).read_text("utf-8") for name in files)


def _template() -> jinja2.Template:
    def safe_to_show(value: Any) -> Any:
        return visible(value) if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=safe_to_show,
    )
    environment.filters |= {"percent": words.percent, "count": "{:,}".format, "one_line": one_line}
    environment.globals |= {"wording": wording, "changes": comparison_wording, "words": words, "version": __version__}
    environment.globals |= {"Place": Place, "place_of": place_of, "failures_command": failures_command}
    environment.globals |= {"passage": passage, "fewest_rows_to_shade": FEWEST_ROWS_TO_SHADE}
    return environment.get_template("report.html")
