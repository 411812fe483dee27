"""The commands that help to write a suite."""

from pathlib import Path
from typing import Annotated

import typer

import evalbatch
from evalbatch.cli.app import Force, app, note, print_json


@app.command()
def init(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="An export: files, a folder or a glob.", show_default=False)
    ],
    out: Annotated[Path, typer.Option(metavar="SUITE", help="The suite file to write.")] = Path("suite.yaml"),
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="table, messages or a log format, such as openai.")
    ] = None,
    records: Annotated[
        str | None, typer.Option(metavar="PATH", help="Where the records are inside each JSON document.")
    ] = None,
    reply: Annotated[
        str | None, typer.Option(metavar="PATH", help="The field that holds each reply, or each transcript.")
    ] = None,
    file_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Such as csv or jsonl.gz, for files whose names do not say.")
    ] = None,
    group_by: Annotated[
        str | None, typer.Option(metavar="PATH", help="Make one row of the records that share this, or source_file.")
    ] = None,
    roles: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=ROLE", help="Who a speaker is, such as clerk=assistant. Repeatable."),
    ] = None,
    force: Force = False,
) -> None:
    """Look at an export, and draft a suite that scores it.

    Where it is not evident which field holds the replies, it lists the candidates and exits with 2.

    Example: evalbatch init exports/ && evalbatch run suite.yaml
    """
    from evalbatch.render.escaping import visible

    if not all("=" in each for each in roles or ()):
        raise typer.BadParameter("write NAME=ROLE, such as clerk=assistant", param_hint="--roles")
    found = evalbatch.init(
        inputs,
        out=out,
        format=format,
        records=records,
        reply=reply,
        file_type=file_type,
        group_by=group_by,
        roles=dict(each.rsplit("=", 1) for each in roles) if roles else None,
        force=force,
    )
    print(visible(found, keep="\n"))
    note(f"Wrote {out}. Next: evalbatch run {out}")


@app.command()
def schema() -> None:
    """Print the JSON Schema of suite files, for an editor's completion and checks.

    Example: evalbatch schema > suite.schema.json
    """
    from evalbatch.suite.json_schema import suite_json_schema

    print_json(suite_json_schema())
