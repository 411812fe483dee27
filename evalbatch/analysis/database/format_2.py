"""Reads the failures of formats 1 and 2, which do not say what their check looked at or compared it with."""

import json
from typing import Any

from evalbatch.analysis.database.written_rules import as_list, column_of_option
from evalbatch.store.manifest import Manifest
from evalbatch.values.duck import quote_text


def with_evidence(manifest: Manifest, details: str) -> str:
    """The columns of format 3's failures. A rule's first check tells which columns it read, and no more."""
    checks = [_first_check(rule) for rule in manifest.suite["rules"]]
    columns = (check["column"] or ("tool_calls" if check["check"] == "tool_calls" else "reply") for check in checks)
    named = ([column_of_option(manifest, option) for option in check.values()] for check in checks)
    compared = (json.dumps({name: {"column": name} for name in names if name}) for names in named)
    return f"""(
        select *, null::uinteger[] as calls, null::varchar as expected, null::uinteger as "offset",
            [{", ".join(map(quote_text, columns))}][position + 1] as "column",
            [{", ".join(map(quote_text, compared))}][position + 1] as compared_with
        from {details})"""


def _first_check(check: dict[str, Any], column: str | None = None) -> dict[str, Any]:
    column, inner = check.get("column") or column, as_list(check.get("of"))
    return _first_check(inner[0], column) if inner else check | {"column": column}
