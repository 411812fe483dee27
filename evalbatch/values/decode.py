"""Parses a column of JSON texts once, exactly.

A guard (see `guard`) proves which rows the vectorized decoder gets right. Rows that plainly are not
JSON are settled by their first and last characters. Only the rest go to the exact parser, one by one.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import polars as pl

from evalbatch.values import duck, exact, guard
from evalbatch.values.column import TEXT, Kind, Values, marked, masked, nulls, patched

Keys = tuple[str, ...]

_SAMPLE_ROWS = 300
_SAMPLE_CHARACTERS = 500_000
_MAX_GUARD_LENGTH = 150_000
# Below these counts of rows, parsing each is cheaper than learning a guard, or another one.
_WORTH_A_GUARD = 200
_WORTH_ANOTHER_GUARD = 5_000
_MAX_GUARDS = 3
_JSON_SPACE = " \t\n\r"


@dataclass
class Decoded:
    texts: pl.Series
    problem: pl.Series  # why a text is not JSON; null where it is, and where there is no text
    members: dict[Keys, Values]
    proven_objects: pl.Series
    parsed: tuple[pl.Series, list[Any]]  # the other rows that the exact parser read, and what it found

    @cached_property
    def root(self) -> Values:
        """Each whole document. An object's text may have white space around it."""
        rows, documents = self.parsed
        others = (self.problem.is_null() & ~self.proven_objects & ~marked(rows, len(self.texts))).arg_true()
        values = Values.all_of(Kind.OBJECT, masked(self.texts, self.proven_objects))
        if len(others):
            values = values.patched(others, Values.from_json(self.texts.gather(others).str.strip_chars(_JSON_SPACE)))
        return values.patched(rows, Values.from_python(documents))


def decode(texts: pl.Series, wanted: Collection[Keys] | None) -> Decoded:
    """Decode the values at `wanted`, of which none is inside another.

    `None` asks for every top-level key that any row has, and does not tell null from missing.
    """
    height = len(texts)
    problem, proven_objects = nulls(height, pl.String), marked(pl.Series(dtype=pl.UInt32), height)
    members = {keys: Values.missing(height) for keys in wanted or ()}

    def store(rows: pl.Series, found: dict[Keys, Values]) -> None:
        for keys, values in found.items():
            members[keys] = members.get(keys, Values.missing(height)).patched(rows, values)

    def settle_plainly_broken(rows: pl.Series, rest: pl.Series) -> tuple[pl.Series, pl.Series]:
        nonlocal problem
        if rest.is_empty():
            return rows, rest
        plain = rest.str.strip_chars(_JSON_SPACE).to_frame("text").select(_PLAIN_PROBLEM).to_series()
        problem = patched(problem, rows, plain)
        return rows.filter(plain.is_null()), rest.filter(plain.is_null())

    # The first guard sees every row, so that what it decodes is in place already.
    rows, rest = pl.int_range(height, dtype=pl.UInt32, eager=True), texts
    guards = _MAX_GUARDS if height - texts.null_count() > _WORTH_A_GUARD else 0
    if not guards:
        rows, rest = settle_plainly_broken(texts.is_not_null().arg_true(), texts.drop_nulls())
    for attempt in range(guards):
        sample = _sample(rest.drop_nulls())
        paths = _top_level_keys(sample) if wanted is None else wanted
        tree = _tree(paths)
        proven = _proven(rest, sample, tree).fill_null(False)
        if proven.any():
            store(rows, _decode_proven(masked(rest, proven), paths, tree, tell_null=wanted is not None))
            if all(type(document) is dict for document in sample):
                proven_objects = patched(proven_objects, rows, proven)
        left = ~proven & rest.is_not_null()
        rows, rest = rows.filter(left), rest.filter(left)
        if attempt == 0:
            rows, rest = settle_plainly_broken(rows, rest)
        if min(len(rows), proven.sum()) < _WORTH_ANOTHER_GUARD:
            break

    documents, problems = _parse_each(rest)
    if documents:
        problem = patched(problem, rows, problems)
        paths = _top_level_keys(documents) if wanted is None else wanted
        store(rows, {keys: Values.from_python(_at(documents, keys)) for keys in paths})
        # An object keeps its own text, unless that has an escape which DuckDB would refuse.
        as_written = pl.Series([type(each) is dict for each in documents]) & ~rest.str.contains(r"\\u[dD]")
        proven_objects = patched(proven_objects, rows, as_written)
        rows, documents = rows.filter(~as_written), list(compress(documents, ~as_written))
    return Decoded(texts, problem, members, proven_objects, (rows, documents))


def elements(arrays: Values) -> tuple[pl.Series, Values]:
    """The elements of every array, in order, each with the row that it came from."""
    frame = pl.DataFrame({"text": arrays.text}).with_row_index("row").filter(arrays.is_kind(Kind.ARRAY))
    frame = duck.select(frame, """"row", json_transform(text, '["JSON"]') as text""").explode("text")
    return frame["row"], Values.from_json(frame["text"].fill_null("null"))


_opens, _closes = TEXT.str.starts_with, TEXT.str.ends_with
_PLAIN_PROBLEM = (
    pl.when(_opens("{") & ~_closes("}") | _opens("[") & ~_closes("]"))
    .then(pl.lit("it is cut off, or text follows it"))
    .when(TEXT.str.contains(r",[ \t\n\r]*[}\]]$") & (_opens("{") | _opens("["))).then(pl.lit("it has a trailing comma"))
    .when(TEXT.str.contains(r'^(?:[\[{"0-9-]|true|false|null)')).then(None)
    .when(TEXT == "").then(pl.lit("it is empty"))
    .when(_opens("```") | _opens("~~~")).then(pl.lit("it is in a code fence"))
    .otherwise(pl.lit("it starts with other text"))
)  # fmt: skip


def _parse_each(texts: pl.Series) -> tuple[list[Any], pl.Series]:
    documents: list[Any] = []
    problems: list[str | None] = [None] * len(texts)
    for text in texts.to_list():
        try:
            documents.append(exact.parse(text))
        except exact.NotJson as error:
            problems[len(documents)] = str(error)
            documents.append(...)
    return documents, pl.Series(problems, dtype=pl.String)


def _sample(texts: pl.Series) -> list[Any]:
    # The first row leads, so that columns come in the order that a reader of the file expects.
    spread = pl.concat([texts.head(1), texts.sample(min(len(texts), _SAMPLE_ROWS), seed=0)])
    documents, _ = _parse_each(
        spread.filter(spread.str.len_bytes().cum_sum().shift(2).fill_null(0) < _SAMPLE_CHARACTERS)
    )
    return [document for document in documents if document is not ...]


def _top_level_keys(documents: list[Any]) -> list[Keys]:
    keys = {key: None for document in documents if type(document) is dict for key in document}
    return [(key,) for key in keys]


def _at(documents: list[Any], keys: Keys) -> list[Any]:
    for key in keys:
        documents = [document.get(key, ...) if type(document) is dict else ... for document in documents]
    return documents


def _tree(paths: Collection[Keys]) -> guard.Wanted:
    tree = guard.Wanted()
    for keys in paths:
        node = tree
        for key in keys:
            node = node.members.setdefault(key, guard.Wanted())
    return tree


def _nodes(tree: guard.Wanted, keys: Keys = ()) -> Iterator[tuple[Keys, guard.Wanted]]:
    yield keys, tree
    for key, member in tree.members.items():
        yield from _nodes(member, (*keys, key))


def _proven(texts: pl.Series, sample: list[Any], tree: guard.Wanted) -> pl.Series:
    # DuckDB's struct fields need names that are not empty and differ in more than case.
    nameable = all(
        len({key.lower() for key in node.members if key and key.isprintable()}) == len(node.members)
        for _, node in _nodes(tree)
    )
    if sample and nameable and len(pattern := guard.learn(sample, tree)) <= _MAX_GUARD_LENGTH:
        return texts.str.contains(pattern)
    return texts.is_null()


def _structure(tree: guard.Wanted) -> Any:
    return {key: _structure(member) for key, member in tree.members.items()} or (
        "VARCHAR" if tree.only_text else "JSON"
    )


def _decode_proven(
    texts: pl.Series, paths: Collection[Keys], tree: guard.Wanted, tell_null: bool
) -> dict[Keys, Values]:
    if not paths:
        return {}
    frame = texts.to_frame("text")
    structure = duck.quote_text(exact.dump(_structure(tree)))
    documents = duck.select(frame, f"json_transform(text, {structure})").to_series()
    nodes, found = dict(_nodes(tree)), {}
    for keys in paths:
        leaf = documents
        for key in keys:
            leaf = leaf.struct.unnest()[key]
        values = Values.all_of(Kind.STRING, leaf) if nodes[keys].only_text else Values.from_json(leaf)
        if tell_null and nodes[keys].may_be_null and leaf.has_nulls():
            # The decoder gives the same for null and for missing.
            rows = (leaf.is_null() & texts.is_not_null()).arg_true()
            path = "$" + "".join("." + exact.dump(key) for key in keys)
            rows = rows.filter(duck.select(frame[rows], f"json_exists(text, {duck.quote_text(path)})").to_series())
            values = values.patched(rows, Values.all_of(Kind.NULL, pl.repeat("null", len(rows), eager=True)))
        found[keys] = values
    return found
