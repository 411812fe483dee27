"""`init`: looks at the start of an export, and drafts a suite that scores it."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from evalbatch.errors import InputError
from evalbatch.jobs.run import StrPath
from evalbatch.scoring.prepare import extract_json, strip_reasoning, unwrap_fence
from evalbatch.sources.files import find_files
from evalbatch.sources.pieces import Piece
from evalbatch.sources.recognise import NOT_REPLIES, recognise_format
from evalbatch.sources.records import to_records
from evalbatch.sources.slices import plan_tasks, read_task
from evalbatch.sources.table import Table, to_table
from evalbatch.store.files import refuse_to_replace, write_atomically
from evalbatch.suite import load_suite
from evalbatch.suite.model import RESULT_COLUMNS
from evalbatch.values import exact
from evalbatch.values.column import Values

# Values by path, one a sampled record.
Sample = dict[str, list[Any]]

_SAMPLE_FILES = 12
_SAMPLE_BYTES = 2**20
_SAMPLE_ROWS = 2000
_REPLY_WORDS = (
    "reply",
    "response",
    "completion",
    "output",
    "generation",
    "prediction",
    "assistant",
    "answer",
    "result",
    "content",
    "text",
)
_NOT_REPLY = re.compile(
    r"(?i)prompt|question|input|request|system|user|expect|gold|reference|target|truth|(?:^|[._ ])(?:id|time|code"
    r"|status|model|tokens|format|type)$"
)
_ID_NAMES = ("id", "custom_id", "request_id", "requestid", "uuid", "_id", "message_id", "key")
_LIKELY_SEGMENT = re.compile(
    r"(?i)model|locale|lang|version|variant|env|region|country|team|channel|scenario|category|topic|task|prompt_name"
)
_TYPE_NAMES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}


def init(inputs: StrPath | Sequence[StrPath], *, out: StrPath = "suite.yaml", force: bool = False) -> str:
    """Write the suite, and return a line that says what was found."""
    patterns = [os.fspath(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    path = Path(out)
    refuse_to_replace(path, force)
    log_format, sample = _sample(patterns)
    reply = "reply" if log_format else _reply_path(sample)
    identifier = _id_path(sample, log_format)
    segments = _segments(sample, {reply, identifier})
    replies = [value if isinstance(value, str) else exact.dump(value) for value in sample[reply] if value is not None]
    steps, rules = _rules(
        pl.Series(replies, dtype=pl.String),
        {name: values for name, values in sample.items() if name != reply},
        sample[reply],
    )

    def from_suite(pattern: str) -> str:
        return (
            pattern
            if "://" in pattern or Path(pattern).is_absolute()
            else Path(os.path.relpath(Path(pattern).absolute(), path.resolve().parent)).as_posix()
        )

    name = re.sub(r"[^A-Za-z0-9]+", "-", Path(patterns[0]).name.partition(".")[0]).strip("-")
    lifted = {name: spelling for name, spelling in segments.items() if name != spelling}
    lines = [
        f"# Drafted from {len(sample[reply]):,} records. The rules describe what the replies are like:"
        " change them to what they should be.",
        f"name: {_yaml(name or 'replies')}",
        "input:",
        f"  path: {_yaml(from_suite(patterns[0]) if len(patterns) == 1 else list(map(from_suite, patterns)))}  #"
        " relative to this file",
        f"  format: {log_format}" if log_format else f"  reply: {_yaml(reply)}",
        *([f"  id: {_yaml(identifier)}"] if identifier not in (None, "id") else []),
        *([f"  columns: {_yaml(lifted)}  # lifted out of nested records"] if lifted else []),
        f"segments: {_yaml(list(segments))}  # the summary splits failures by these columns",
        *([f"prepare: {_yaml(steps)}  # applied to each reply before the rules"] if steps else []),
        "rules:",
        *(f"  {rule}" for rule in rules),
        "  # - {name: no_promise, check: forbids, phrases: [guaranteed, refund has been]}",
        "  # - {name: no_personal_data, check: pii}",
        "# With a gate, the exit code is 1 when it fails.",
        "# gates:",
        "#   - {min_pass_rate: 0.95}",
    ]
    write_atomically(path, "\n".join([*lines, ""]).encode())
    return (
        f"Format: {log_format or 'table'}. Reply: {_yaml(reply)}. Segments: {_yaml(list(segments))}. Rules:"
        f" {', '.join(rule.name for rule in load_suite(path).rules)}."
    )


def _yaml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_yaml(key)}: {_yaml(item)}' for key, item in value.items())}}}"
    is_plain = isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false|null)$)(?:[^\W\d]|/|\.\./)[\w./=-]*", value)
    return value if is_plain else json.dumps(value, ensure_ascii=not str(value).isprintable())


def _first_pieces(patterns: list[str], log_format: str | None) -> list[Piece]:
    files = find_files(patterns, Path(), NOT_REPLIES.get(log_format or ""))
    # Only the start of each file is read, so a large one is not cut into slices.
    tasks = [
        plan_tasks([file], max(file.size + 1, _SAMPLE_BYTES) if file.kind != "parquet" else _SAMPLE_BYTES)[:1]
        for file in files[:: len(files) // _SAMPLE_FILES + 1]
    ]
    return [
        piece for task in tasks if task for batch in islice(read_task(task[0], _SAMPLE_BYTES), 1) for piece in batch
    ]


def _sample(patterns: list[str]) -> tuple[str | None, Sample]:
    pieces = _first_pieces(patterns, None)
    table = to_table(pieces) if pieces else None
    if table is None or not table.columns or not table.origin["problem"].null_count():
        problem = table.origin["problem"][0] if table and table.height else None
        raise InputError(f"No readable record in {', '.join(patterns)}: {problem or 'it is empty'}.")
    own = _flattened(table)
    log_format = recognise_format(table.columns)
    if (
        log_format
        and "reply" not in table.columns
        and not (log_format == "messages" and set(_REPLY_WORDS) & own.keys())
    ):
        records = to_records(
            _first_pieces(patterns, log_format),
            load_suite({"input": {"format": log_format}, "rules": [{"name": "any", "check": "json"}]}),
        )
        if records.core["problem"].null_count() * 2 >= records.core.height:
            standard = _flattened(Table(records.core, {"reply": records.core["reply"], **records.columns}))
            useful = {
                name: values
                for name, values in standard.items()
                if name not in ("finish_reason", "timestamp") and "[" not in name
            }
            return log_format, useful | {
                name: values for name, values in own.items() if name.startswith("request.labels.")
            }
    return None, own


def _flattened(table: Table) -> Sample:
    readable = table.origin["problem"].is_null().arg_true()
    rows = readable.gather_every(len(readable) // _SAMPLE_ROWS + 1)
    return {
        path: values
        for name, series in table.columns.items()
        for path, values in _paths(_step(name).lstrip("."), Values.of(series.gather(rows)).to_python())
    }


def _step(key: str) -> str:
    return f".{key}" if re.fullmatch(r"[^.\[\]$]+", key) else f"[{json.dumps(key)}]"


def _paths(path: str, values: list[Any], depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    yield path, values
    if depth < 6:
        for key, _ in Counter(key for value in values if isinstance(value, dict) for key in value).most_common(50):
            yield from _paths(
                path + _step(key), [value.get(key) if isinstance(value, dict) else None for value in values], depth + 1
            )
        if any(isinstance(value, list) and value and isinstance(value[0], dict) for value in values):
            yield from _paths(
                f"{path}[0]", [value[0] if isinstance(value, list) and value else None for value in values], depth + 1
            )


def _reply_path(sample: Sample) -> str:
    def likelihood(path: str) -> tuple[Any, ...]:
        values = sample[path]
        texts = [value for value in values if isinstance(value, str)]
        words = re.findall(r"[a-z]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", path).lower())
        rank = min((_REPLY_WORDS.index(word) for word in words if word in _REPLY_WORDS), default=len(_REPLY_WORDS))
        named = bool(words) and words[-1] in _REPLY_WORDS
        # An object under a reply's name is the reply, unless it has text under such a name inside.
        wraps = any(
            other.startswith((f"{path}.", f"{path}[")) and other.endswith((".text", ".content")) for other in sample
        )
        usable = bool(texts) or (named and not wraps and any(value is not None for value in values))
        return (
            path.lower() == "reply" and not wraps,
            usable,
            not _NOT_REPLY.search(path),
            named,
            -rank,
            sum(map(len, texts)),
        )

    best = max(sample, key=likelihood)
    if not any(likelihood(best)[:2]):
        raise InputError(
            f"No column holds text that could be a reply. The columns found are: {', '.join(list(sample)[:60])}."
        )
    return best


def _id_path(sample: Sample, log_format: str | None) -> str | None:
    def unique(path: str) -> bool:
        return all(type(value) in (str, int) for value in sample[path]) and len(set(sample[path])) == len(sample[path])

    if log_format:
        return next((path for path in sample if path.startswith("request.labels.") and unique(path)), None)
    known = [path for name in _ID_NAMES for path in sample if path.lower() == name and (name == "id" or unique(path))]
    return next(iter(known + [path for path in sample if re.fullmatch(r"\w+(?:_id|Id)", path) and unique(path)]), None)


def _segments(sample: Sample, used: set[str | None]) -> dict[str, str]:
    """Columns with a few short values, each by its name and its path."""
    candidates = []
    for path, values in sample.items():
        present = [value for value in values if value is not None]
        if path in used or "[" in path or any(path.startswith(f"{other}.") for other in used) or not present:
            continue
        likely = bool(_LIKELY_SEGMENT.search(path.rpartition(".")[2]))
        if (
            all(type(value) in (str, bool) or (likely and type(value) is int) for value in present)
            and max(len(str(value)) for value in present) <= 80
        ):
            distinct = len(set(present))
            if (likely and distinct <= 50) or (
                2 <= distinct <= min(20, len(present) // 2)
                and not re.search(r"(?i)want|expect|gold|prompt|question", path)
            ):
                candidates.append((distinct == 1, not likely, distinct, path))
    segments: dict[str, str] = {}
    for *_, path in sorted(candidates)[:4]:
        name = path.rpartition(".")[2]
        name = name if name == path or name not in {*sample, *segments} else path.replace(".", "_")
        if name.lower() not in RESULT_COLUMNS and not name.startswith("_"):
            segments[name] = path
    return segments


def _rules(replies: pl.Series, columns: Sample, originals: list[Any]) -> tuple[list[str], list[str]]:
    steps = ["strip_reasoning"] if replies.str.contains(r"^\s*<think>").any() else []
    texts = strip_reasoning(replies)

    def documents(prepared: pl.Series) -> list[Any]:
        return [exact.parse(text) if re.match(r"\s*[\[{]", text) and exact.parses(text) else None for text in prepared]

    tries = {
        (): documents(texts),
        ("unwrap_fence",): documents(unwrap_fence(texts)),
        ("extract_json",): documents(extract_json(texts)),
    }
    for more, parsed in tries.items():
        if parsed and sum(isinstance(each, dict) or (bool(each) and not more) for each in parsed) * 2 > len(parsed):
            answered = {
                name: [value for value, reply in zip(values, originals, strict=True) if reply is not None]
                for name, values in columns.items()
                if len(values) == len(originals)
            }
            return [*steps, *more], _json_rules(parsed, answered)
    longest = max(map(len, texts), default=0)
    limit = max(500, -(-longest * 3 // 1000) * 500)
    return steps, [
        "- {name: has_text, check: length, unit: words, min: 1, blocking: true}",
        f"- {{name: not_too_long, check: length, max: {limit}}}  # the longest seen has {longest:,} characters",
    ]


def _json_rules(documents: list[Any], columns: Sample) -> list[str]:
    objects = [each for each in documents if isinstance(each, dict)]
    usual = "object" if len(objects) >= sum(isinstance(each, list) for each in documents) else "array"
    rules, names = [f"- {{name: parses, check: json, type: {usual}, blocking: true}}"], {"parses"}
    for key, count in Counter(key for each in objects for key in each).most_common(20) if usual == "object" else ():
        values: list[Any] = [each.get(key) if isinstance(each, dict) else None for each in documents]
        kinds = Counter(_TYPE_NAMES.get(type(value), "number") for value in values if value is not None)
        if count * 2 <= len(objects) or not kinds:
            continue
        name, field, kind = (
            re.sub(r"\W+", "_", key).strip("_").lower() or "field",
            _step(key).lstrip("."),
            kinds.most_common(1)[0][0],
        )
        while name in names:
            name += "_"
        names.add(name)
        rules.append(f"- {_yaml({'name': name, 'check': 'json', 'field': field, 'type': kind})}")
        seen = [value for value in values if _TYPE_NAMES.get(type(value)) == kind]
        expected = next(
            (
                column
                for column, own in columns.items()
                if sum(a == b and a is not None for a, b in zip(own, values, strict=True)) * 2 > len(values)
            ),
            None,
        )
        if expected and re.fullmatch(r"\w+", expected):
            idea = {"name": f"{name}_is_right", "check": "equals", "field": field, "value": {"column": expected}}
        elif kind == "number" and seen:
            idea = {"name": f"{name}_in_range", "check": "range", "field": field, "min": min(seen), "max": max(seen)}
        elif kind == "string" and len(set(seen)) <= min(10, len(seen) // 2) and max(map(len, seen)) <= 30:
            idea = {"name": f"{name}_is_known", "check": "one_of", "field": field, "values": sorted(set(seen))}
        else:
            continue
        rules.append(f"# - {_yaml(idea)}")
    return rules
