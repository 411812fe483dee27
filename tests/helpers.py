"""What the tests share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import evalbatch

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
PUBLIC_DATA = Path(os.environ.get("EVALBATCH_PUBLIC_DATA") or ROOT.parent / "shared" / "public").resolve()


def public(name):
    """Third-party test data, which the repository does not include."""
    path = PUBLIC_DATA / name
    if not path.exists():
        pytest.skip(f"the public test data {name} is missing: see docs/public-data.md")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").split("\n") if line]


def write_jsonl(path, records):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return path


def write_suite(path, **suite):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(suite, indent=1), "utf-8")
    return Path(path)


def one_rule(rule, **suite):
    return {"rules": [{"name": "r", **rule}], **suite}


def verdicts(rule, replies, **columns):
    frame = pl.DataFrame({"reply": pl.Series(replies, dtype=pl.String), **columns})
    return evalbatch.score(frame, one_rule(rule))["rule_r"].to_list()


def run_records(suite, records, **options):
    """In the test's own folder, through a JSONL file."""
    return evalbatch.run(suite, write_jsonl("records.jsonl", records), **options)


def reasons(rule, replies, **columns):
    """For each reply its reason, or None where the rule did not fail."""
    records = [
        {"id": at, "reply": reply, **{name: values[at] for name, values in columns.items()}}
        for at, reply in enumerate(replies)
    ]
    found = dict(run_records(one_rule(rule), records).sql("select id::int, reason from failures").rows())
    return [found.get(at) for at in range(len(replies))]


def command(*arguments):
    return [sys.executable, "-m", "evalbatch", *map(str, arguments)]


def cli_process(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=120, check=False, **options)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def files_holding(text, folder="."):
    return [path for path in Path(folder).rglob("*") if path.is_file() and text.encode() in path.read_bytes()]
