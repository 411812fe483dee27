"""The benchmark behind docs/performance.md. It prints Markdown tables.

    python tests/bench/bench.py WORK [NAME...] [--rounds N] [--size SHARE]

A NAME is a section (main, shapes, scale, special, checks), a log of `main` (shop, prose), or a shape of shapes.py.
WORK gets about 15 GB of generated logs, which later calls use again.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import psutil
from shapes import SHAPES
from workloads import HERE, PROSE_ROWS, SHOP_ROWS, Workloads

import evalbatch

LOOPS = Path(__file__).with_name("loops.py")
LOGS = ("shop", "prose")
PARSES = {"check": "json", "type": "object", "blocking": True}
URGENCY = {"check": "range", "field": "urgency", "min": 1, "max": 3, "integer": True}
FLAT_SCHEMA = {
    "type": "object",
    "required": ["label", "urgency", "reply"],
    "properties": {
        "label": {"enum": ["billing", "delivery", "other", "unknown"]},
        "urgency": {"type": "integer", "minimum": 1, "maximum": 3},
        "reply": {"type": "string"},
    },
}


@dataclass
class Timing:
    seconds: float
    megabytes: float
    printed: str

    @property
    def points(self):
        return json.loads(self.printed)["points"] if self.printed.startswith("{") else int(self.printed.split()[-1])


def memory_of_family(parent):
    """Of a process and all its descendants, in MiB. Pages that they share count once for each."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
    return total / 2**20


def timed(command):
    started, ended, peaks = time.perf_counter(), threading.Event(), [0]
    job = psutil.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def watch():
        while not ended.wait(0.1):
            peaks.append(memory_of_family(job))

    threading.Thread(target=watch, daemon=True).start()
    printed, errors = job.communicate()
    ended.set()
    assert job.returncode == 0, f"{command}: {errors}"
    return Timing(time.perf_counter() - started, max(peaks), printed)


def alternating(commands, rounds):
    """The median time and the highest peak of each command, run in turns."""
    runs = [[] for _ in commands]
    for _ in range(rounds):
        for command, own in zip(commands, runs, strict=True):
            if "run" in command:
                shutil.rmtree(command[command.index("--out") + 1], ignore_errors=True)
            own.append(timed(command))
    return [
        Timing(statistics.median(each.seconds for each in own), max(each.megabytes for each in own), own[0].printed)
        for own in runs
    ]


def ours(work, suite, log):
    return ["-m", "evalbatch", "run", suite, log, "--out", work.folder / "out"]


def stored_points(work):
    return evalbatch.open_run(work.folder / "out").summary().points


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names):
    print()
    row(*names)
    row(":--", *["--:"] * (len(names) - 1))


def main(work, kinds=LOGS):
    header("Workload", "evalbatch, s", "DuckDB SQL, s", "Ratio", "Polars copy, s", "Python loop, s", "Peak, MiB")
    for kind in kinds:

        def baseline(name, form, kind=kind):
            return [HERE / "baselines.py", name, kind, work.log(kind, form), work.folder / "baseline.out"]

        [loop] = alternating([baseline("loop", "jsonl")], 1)
        for form in ("parquet", "jsonl"):
            mine, sql = alternating(
                [ours(work, work.suites[kind], work.log(kind, form)), baseline("duckdb", form)], work.rounds
            )
            [copy] = alternating([baseline("copy", form)], 1)
            assert stored_points(work) == loop.points
            row(
                f"{kind}, {form}",
                mine.seconds,
                sql.seconds,
                mine.seconds / sql.seconds,
                copy.seconds,
                loop.seconds if form == "jsonl" else "",
                round(mine.megabytes),
            )


def shapes(work, names=SHAPES):
    header("Shape", "Rows", "evalbatch, s", "Python loop, s", "Ratio", "Peak, MiB")
    for name in names:
        folder = work.shape(name)
        command = ours(work, folder / "suite.yaml", folder / "log.jsonl")
        loop, mine = alternating([[HERE / "shapes.py", "loop", name, folder], command], work.rounds)
        assert stored_points(work) == loop.points
        row(
            f"`{name}`",
            f"{work.rows(SHAPES[name].rows):,}",
            mine.seconds,
            loop.seconds,
            mine.seconds / loop.seconds,
            round(mine.megabytes),
        )


def scale(work):
    shop = work.suites["shop"]
    header("Input", "Rows", "Seconds", "Peak, MiB")

    def measure(name, suite, log, rows=SHOP_ROWS):
        [timing] = alternating([ours(work, suite, log)], 1)
        row(name, f"{rows:,}", timing.seconds, round(timing.megabytes))

    once, tenfold = alternating(
        [ours(work, shop, work.log("shop", "parquet")), ours(work, shop, work.ten_times())], min(work.rounds, 2)
    )
    row("shop, Parquet", f"{SHOP_ROWS:,}", once.seconds, round(once.megabytes))
    row("shop, Parquet, ten times", f"{10 * SHOP_ROWS:,}", tenfold.seconds, round(tenfold.megabytes))
    measure("shop, one gzip", shop, work.one_gzip())
    [report] = alternating(
        [["-m", "evalbatch", "report", work.folder / "out", "--out", work.folder / "report.html"]], 1
    )
    row(
        f"its report, of {(work.folder / 'report.html').stat().st_size / 1000:.0f} kB",
        f"{SHOP_ROWS:,}",
        report.seconds,
        round(report.megabytes),
    )
    measure("shop, 10,000 JSONL files", shop, work.small_files())
    rules = [PARSES, {"check": "equals", "field": "label", "value": {"column": "expected"}, "optional": True}]
    measure(
        "shop, 1,000,000 expectations, 2 rules",
        work.suite("joined", rules, expectations={"path": work.expectations().name}),
        work.log("shop", "parquet"),
    )
    measure(
        "shop, 2,000,000 cases counted, 2 rules",
        work.suite("cases", [PARSES, URGENCY], input={"reply": "text", "case": "id"}, segments=["model"]),
        work.log("shop", "parquet"),
    )
    rules = [{"check": "length", "unit": "words", "min": 20}, {"check": "forbids", "phrases": ["guaranteed"]}]
    measure("replies of 100 kB, 2 rules", work.suite("long", rules), work.long_replies(), 10_000)
    rules = [
        PARSES,
        {"check": "range", "field": "order.items[*].qty", "min": 1},
        {"check": "equals", "field": "order.status", "value": "sent"},
        {"check": "forbids", "field": "answer.text", "phrases": ["guaranteed"]},
    ]
    measure("nested replies of 1.3 kB, 4 rules", work.suite("nested", rules), work.nested(), 200_000)
    measure("shop, half the replies broken", shop, work.half_broken())
    numbers = [
        {"check": "json", "type": "integer"},
        {"check": "range", "min": 1},
        {"check": "range", "max": 98},
        {"check": "not", "of": {"check": "equals", "value": 13}},
    ]
    texts = [
        {"check": "length", "max": 24},
        {"check": "forbids", "phrases": ["sorry for"]},
        {"check": "regex", "pattern": "^[a-z]"},
        {"check": "json", "type": "string"},
    ]
    rules = [
        {**rule, "field": f"{prefix}{n}"}
        for prefix, each in (("n", numbers), ("s", texts))
        for n in range(5)
        for rule in each
    ]
    measure("40 rules over 10 fields", work.suite("forty", rules), work.ten_fields(), 500_000)


def special(work):
    header("Measured", "Seconds", "Against", "Seconds", "Ratio", "Peak, MiB")

    def pair(name, command, other_name, other, same_points=False, rounds=7):
        theirs, mine = alternating([other, command], min(work.rounds, rounds))
        assert not same_points or stored_points(work) == theirs.points
        row(
            name,
            mine.seconds,
            other_name,
            theirs.seconds,
            f"{mine.seconds / theirs.seconds:.3f}",
            round(mine.megabytes),
        )

    shop = work.suites["shop"]
    pair(
        "shop JSONL, 1 line in 1,000 broken",
        ours(work, shop, work.broken_lines()),
        "the clean file",
        ours(work, shop, work.log("shop", "jsonl")),
    )
    log = work.log("shop", "parquet")
    pair("shop with three metrics", ours(work, work.with_metrics(), log), "without them", ours(work, shop, log))
    base = shutil.copytree(work.folder / "out", work.folder / "base", dirs_exist_ok=True)
    compare = ["-m", "evalbatch", "compare", base, work.folder / "out"]
    pair("`compare` of two shop runs", compare, "scoring one", ours(work, shop, log))
    count = ["-m", "evalbatch", "sql", "select count(*) from results"]
    pair("`count(*)` over 365 small runs", [*count, work.nights(365)], "over 36", [*count, work.nights(36)], rounds=3)
    suite = work.suite("schema", [{"check": "json_schema", "schema": FLAT_SCHEMA}])
    pair(
        "shop, flat `json_schema`",
        ours(work, suite, work.log("shop", "parquet")),
        "the four-rule suite",
        ours(work, shop, work.log("shop", "parquet")),
    )
    suite, log = work.suite("links", [{"check": "links"}]), work.log("prose", "parquet")
    pair(
        "prose, `links`", ours(work, suite, log), "markdown-it-py on every reply", [LOOPS, "links", log], True, rounds=1
    )


def checks(work):
    (work.folder / "mine.py").write_text("def short(reply):\n    return reply.str.len_chars() < 500\n")
    label = {"check": "equals", "field": "label", "value": {"column": "want"}}
    on_shop = [
        {"check": "json"},
        label,
        {"check": "one_of", "field": "label", "values": ["billing", "other"]},
        URGENCY,
        {"check": "json_schema", "schema": FLAT_SCHEMA},
        {"check": "all", "of": [label, URGENCY]},
        {"check": "any", "of": [label, URGENCY]},
        {"check": "not", "of": label},
        {"check": "tool_calls", "names": ["find"]},
        {"check": "fields", "value": {"label": "billing", "urgency": 2}, "ignore": ["reply"]},
    ]
    on_prose = [
        {"check": "length", "unit": "words", "min": 20},
        {"check": "contains", "phrases": ["the guide"]},
        {"check": "forbids", "phrases": ["guaranteed"]},
        {"check": "regex", "pattern": r"\d{4}"},
        {"check": "starts_with", "value": "Dear"},
        {"check": "ends_with", "value": ")."},
        {"check": "number", "value": 7},
        {"check": "links"},
        {"check": "citations", "sources": 3},
        {"check": "xml", "tags": ["answer"]},
        {"check": "list"},
        {"check": "similarity", "value": "We will write again today.", "metric": "rouge_l", "min": 0.1},
        {"check": "spelling", "variety": "british"},
        {"check": "language", "value": "en"},
        {"check": "pii"},
        {"check": "finished"},
        {"check": "refusal"},
        {"check": "repetition"},
        {"check": "leak"},
        {"check": "grounded", "source": "It takes 12 hours."},
        {"check": "expr", "sql": "length(reply) < 500"},
        {"check": "python", "function": "mine:short"},
    ]
    header("Check", "Log", "Rows a second")
    for kind, rules, rows in (("shop", on_shop, SHOP_ROWS // 10), ("prose", on_prose, PROSE_ROWS // 10)):
        frame = pl.read_parquet(work.head(kind, rows)).with_columns(
            tool_calls=pl.lit('[{"name": "find", "arguments": "{}"}]')
        )
        for rule in rules:
            suite = evalbatch.load_suite(work.suite("one", [rule]))
            evalbatch.score(frame.head(50), suite)
            started = time.perf_counter()
            evalbatch.score(frame, suite)
            row(f"`{rule['check']}`", kind, f"{int(float(f'{frame.height / (time.perf_counter() - started):.2g}')):,}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("work")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=3, help="how many runs each median is of")
    parser.add_argument("--size", type=float, default=1, help="the share of the rows to make, in main and shapes")
    given = parser.parse_intermixed_args()
    sections = {section.__name__: section for section in (main, shapes, scale, special, checks)}
    if unknown := set(given.names) - {*sections, *LOGS, *SHAPES}:
        parser.error(f"unknown names: {', '.join(unknown)}")
    workloads = Workloads(given.work, given.rounds, given.size)
    for section, known in ((main, LOGS), (shapes, SHAPES)):
        if chosen := [name for name in given.names if name in known]:
            section(workloads, chosen)
    for name, section in sections.items():
        if name in given.names or not given.names:
            section(workloads)
