"""The commands that read stored runs."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

import evalbatch
from evalbatch.cli.app import AsJson, NoMask, RunFolder, RunFolders, app, note, print_json
from evalbatch.errors import EvalbatchError

_TABLE_ROWS = 200


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    jsonl = "jsonl"
    parquet = "parquet"


@app.command()
def summary(
    run: RunFolder = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Split by this column, in place of the segments. May be repeated."),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    no_mask: NoMask = False,
    as_json: AsJson = False,
) -> None:
    """Show a run's failures by rule and segment.

    Example: evalbatch summary --by locale --markdown
    """
    from evalbatch.render.layouts import summary_blocks
    from evalbatch.render.markdown import as_markdown
    from evalbatch.render.terminal.console import print_summary

    figures = evalbatch.open_run(run).summary(by, mask=not no_mask)
    if as_json:
        print_json(figures.to_dict())
    elif markdown:
        print(as_markdown(summary_blocks(figures)))
    else:
        print_summary(figures)


@app.command()
def explain(
    run: RunFolder = None,
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="Explain only this rule's failures.")] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="Explain what got worse since this run, or since `previous`.")
    ] = None,
    no_mask: NoMask = False,
    as_json: AsJson = False,
) -> None:
    """Find where the failures are, in any column.

    Example: evalbatch explain --baseline previous
    """
    from evalbatch.render.layouts import explanation_blocks
    from evalbatch.render.terminal.console import print_blocks

    explanation = evalbatch.open_run(run).explain(rule, baseline, mask=not no_mask)
    if as_json:
        print_json(explanation.to_dict())
    else:
        print_blocks(explanation_blocks(explanation, run))


@app.command()
def sql(
    query: Annotated[
        str,
        typer.Argument(
            metavar="QUERY",
            help="DuckDB SQL, a .sql file, a named query such as top_reasons, or - for stdin.",
            show_default=False,
        ),
    ],
    runs: RunFolders = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="Default: table, or what the suffix of --out says.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write to a .parquet, .csv, .json or .jsonl file.")
    ] = None,
    escape: Annotated[
        bool, typer.Option(help="In CSV, put an apostrophe before text that a spreadsheet would run as a formula.")
    ] = True,
) -> None:
    """Query the views: results, verdicts, failures, runs, rejects, tallies and others.

    Example: evalbatch sql "select model, avg(points) from results group by all"
    """
    from evalbatch.reading.export import export, first_rows, print_to
    from evalbatch.render.terminal.rows import print_rows

    query = _read_stdin() if query == "-" else query
    if out:
        export(query, runs, out=out, form=form, escape=escape)
        note(f"Wrote {out}.")
    elif form in (None, Format.table):
        rows = first_rows(query, runs, _TABLE_ROWS + 1)
        print_rows(rows.head(_TABLE_ROWS), width=80 if rows.width > 1 else 2000)
        if rows.height > _TABLE_ROWS:
            note(f"These are the first {_TABLE_ROWS} rows. For all of them, add --format csv or --out FILE.")
    else:
        print_to(sys.stdout.buffer, query, runs, str(form), escape)


def _read_stdin() -> str:
    try:
        query = sys.stdin.buffer.read().decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise EvalbatchError("The query on stdin is not UTF-8.") from None
    if not query:
        raise EvalbatchError("There is no query on stdin. Pipe one in, as in: evalbatch sql - < query.sql")
    return query


@app.command()
def compare(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="BASE NEW", help="The earlier run and the later one; with --by, one run."),
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Compare two values of this column.")] = None,
    base: Annotated[str | None, typer.Option(metavar="VALUE", help="With --by, the value to compare against.")] = None,
    new: Annotated[str | None, typer.Option(metavar="VALUE", help="With --by, the value on trial.")] = None,
    no_mask: NoMask = False,
    as_json: AsJson = False,
) -> None:
    """Show what got better and worse, and whether it is more than noise.

    Example: evalbatch compare runs/monday runs/tuesday

    Inside one run: evalbatch compare runs/monday --by model --base large --new small
    """
    from evalbatch.render.layouts import comparison_blocks
    from evalbatch.render.terminal.console import print_blocks

    comparison = evalbatch.compare(*(runs or ()), by=by, base=base, new=new, mask=not no_mask)
    if as_json:
        print_json(comparison.to_dict())
    else:
        print_blocks(comparison_blocks(comparison))


@app.command()
def report(
    out: Annotated[str, typer.Option(metavar="FILE", help="The HTML file to write.")],
    runs: RunFolders = None,
    no_text: Annotated[
        bool, typer.Option("--no-text", help="Leave out replies, and the reasons that quote them.")
    ] = False,
    no_mask: NoMask = False,
) -> None:
    """Write one HTML page on the newest run; with several, also the change and the trend.

    Example: evalbatch report runs/ --out report.html
    """
    note(f"Wrote {evalbatch.report(runs, out=out, text=not no_text, mask=not no_mask)}.")
