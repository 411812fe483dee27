"""The commands that show single rows."""

from typing import Annotated

import typer

import evalbatch
from evalbatch.cli.app import NoMask, RunFolder, app, note

_ROWS_OF_ONE_ID = 10


@app.command()
def failures(
    run: RunFolder = None,
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="Only the rows that fail this rule.")] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Only the rows of `results` that meet this condition.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many rows to show.")] = 20,
    no_mask: NoMask = False,
) -> None:
    """Show failing rows with their reasons. Personal data and secrets are masked.

    Example: evalbatch failures --rule urgency
    """
    from evalbatch.analysis.database.failing import count_failing, failing_rows
    from evalbatch.analysis.database.personal_data import masker_of
    from evalbatch.render.terminal.rows import print_failures

    stored = evalbatch.open_run(run).stored
    rows = failing_rows(stored, rule, limit, whole=True, where=where)
    print_failures(rows, stored.manifest, count_failing(stored, rule, where), masker_of(stored, not no_mask))


@app.command()
def show(
    row_id: Annotated[
        str, typer.Argument(metavar="ID", help="The row's id, as `failures` prints it.", show_default=False)
    ],
    run: RunFolder = None,
) -> None:
    """Show one row whole, with each verdict. Nothing is masked.

    Example: evalbatch show ticket-17
    """
    from evalbatch.analysis.database.failing import rows_with_id
    from evalbatch.render.terminal.rows import print_whole_row

    stored = evalbatch.open_run(run).stored
    rows, total = rows_with_id(stored, row_id, _ROWS_OF_ONE_ID)
    for place, row in enumerate(rows):
        print(end="\n" * bool(place))
        print_whole_row(row, stored.manifest)
    if total > 1:
        note(f"\n{total:,} rows have this id, and {len(rows)} are shown.")
