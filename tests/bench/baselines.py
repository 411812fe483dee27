"""What a user would run instead of evalbatch on the logs from make_logs.py.

    baselines.py loop   shop|prose LOG.jsonl OUT    a Python script on msgspec; its points are the right answer
    baselines.py duckdb shop|prose LOG       OUT    hand-written SQL: the fastest peer, but not exact
    baselines.py copy   shop|prose LOG       OUT    Polars reads and writes with no rules: the floor

Each writes every row to OUT and prints the row count and the total points.
"""

import re
import sys
from typing import Any

from msgspec import DecodeError
from msgspec.json import decode, encode

FORBIDDEN = ("refund has been", "guaranteed")
LINK = r"\[[^\[\]]+\]\(https?://[^\s()]+\)"
link = re.compile(LINK)


def clean(text: str) -> bool:
    low = text.lower()
    return not any(phrase in low for phrase in FORBIDDEN)


def shop(row: dict[str, Any]) -> dict[str, bool]:
    try:
        data = decode(row["text"])
    except DecodeError:
        data = None
    if type(data) is not dict:
        return dict.fromkeys(("parses", "label", "urgency", "wording"), False)
    urgency, said = data.get("urgency"), data.get("reply")
    return {
        "parses": True,
        "label": data.get("label") == row["want"],
        "urgency": type(urgency) in (int, float) and urgency in (1, 2, 3),
        "wording": type(said) is str and 0 < len(said) <= 120 and clean(said),
    }


def prose(row: dict[str, Any]) -> dict[str, bool]:
    text = row["text"]
    return {
        "short": len(text) < 500,
        "linked": link.search(text) is not None,
        "clean": clean(text),
        "wordy": 20 <= len(text.split()) <= 300,
    }


def loop(kind: str, log: str, out: str) -> tuple[int, int]:
    score = {"shop": shop, "prose": prose}[kind]
    rows = total = 0
    with open(log, "rb") as lines, open(out, "wb") as sink:
        for line in lines:
            row = decode(line)
            verdicts = score(row)
            points = sum(verdicts.values())
            rows, total = rows + 1, total + points
            sink.write(encode({**row, **verdicts, "points": points}) + b"\n")
    return rows, total


SQL = {
    "shop": """
        with parsed as (
            select *, case when json_valid(text) then
                json_transform(text, '{"label": "VARCHAR", "urgency": "JSON", "reply": "VARCHAR"}') end as j
            from log)
        select * exclude (j), j is not null as r1, coalesce(j.label = want, false) as r2,
            coalesce(j.urgency::varchar in ('1', '2', '3', '1.0', '2.0', '3.0'), false) as r3,
            coalesce(length(j.reply) between 1 and 120
                and not regexp_matches(j.reply, '(?i)refund has been|guaranteed'), false) as r4
        from parsed""",
    "prose": rf"""
        select *, length(text) < 500 as r1, regexp_matches(text, '{LINK}') as r2,
            not regexp_matches(text, '(?i)refund has been|guaranteed') as r3,
            len(list_filter(string_split(replace(text, chr(10), ' '), ' '), lambda w: w <> '')) between 20 and 300 as r4
        from log""",
}


def duckdb(kind: str, log: str, out: str) -> tuple[int, int]:
    import duckdb

    db = duckdb.connect()
    db.execute("set enable_progress_bar = false")
    db.execute(f"create view log as from '{log}'")
    scored = f"select *, r1::int + r2::int + r3::int + r4::int as points from ({SQL[kind]})"
    db.execute(f"copy ({scored}) to '{out}' (format parquet, compression zstd)")
    return db.execute(f"select count(*), sum(points) from read_parquet('{out}')").fetchall()[0]


def copy(kind: str, log: str, out: str) -> tuple[int, int]:
    import polars as pl

    (pl.scan_parquet if log.endswith(".parquet") else pl.scan_ndjson)(log).sink_parquet(out)
    return pl.scan_parquet(out).select(pl.len()).collect().item(), 0


if __name__ == "__main__":
    print(*{"loop": loop, "duckdb": duckdb, "copy": copy}[sys.argv[1]](*sys.argv[2:]))
