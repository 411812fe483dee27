"""The vectorized route through JSON: DuckDB decodes the rows that a guard has proven safe for it."""

from collections.abc import Collection, Iterator
from typing import Any

import polars as pl

from evalbatch.values import duck, exact, guard
from evalbatch.values.column import Kind, Values
from evalbatch.values.series import repeated

Keys = tuple[str, ...]


class FastDecoder:
    """For the values at `paths`, in texts that are like the sample's documents."""

    def __init__(self, sample: list[Any], paths: Collection[Keys]) -> None:
        self._paths, self._tree = paths, guard.Wanted()
        for keys in paths:
            node = self._tree
            for key in keys:
                node = node.members.setdefault(key, guard.Wanted())
        self._nodes = dict(_nodes(self._tree))
        # DuckDB's struct fields need names that are not empty and differ in more than case.
        nameable = all(
            len({key.lower() for key in node.members if key and key.isprintable()}) == len(node.members)
            for node in self._nodes.values()
        )
        self._guard = guard.learn(sample, self._tree) if sample and nameable else None

    def proves(self, texts: pl.Series) -> pl.Series:
        if self._guard is None:
            return repeated(False, len(texts))
        return texts.str.contains(self._guard).fill_null(False)

    def decode(self, proven: pl.Series) -> dict[Keys, Values]:
        """Every text must be proven, or null."""
        if not self._paths:
            return {}
        # DuckDB gives the same for null and for missing, so it is asked again about those rows.
        nullable = [keys for keys in self._paths if self._nodes[keys].may_be_null]
        columns = [_leaf(keys) for keys in self._paths] + [
            f"if({_leaf(keys)} is null, json_exists(text, {_json_path(keys)}), false)" for keys in nullable
        ]
        structure = duck.quote_text(exact.dump(_structure(self._tree)))
        frame = duck.select(
            proven.to_frame("text"),
            f"text, json_transform(text, {structure}) as document",
            ", ".join(f"{column} as c{place}" for place, column in enumerate(columns)),
        )
        found = {
            keys: Values.all_of(Kind.STRING, leaf) if self._nodes[keys].only_text else Values.from_json(leaf)
            for keys, leaf in zip(self._paths, frame, strict=False)
        }
        for keys, is_null in zip(nullable, frame.get_columns()[len(found) :], strict=True):
            rows = is_null.arg_true()
            found[keys] = found[keys].patched(rows, Values.repeated(None, len(rows)))
        return found


def _nodes(tree: guard.Wanted, keys: Keys = ()) -> Iterator[tuple[Keys, guard.Wanted]]:
    yield keys, tree
    for key, member in tree.members.items():
        yield from _nodes(member, (*keys, key))


def _structure(tree: guard.Wanted) -> Any:
    if tree.members:
        return {key: _structure(member) for key, member in tree.members.items()}
    return "VARCHAR" if tree.only_text else "JSON"


def _leaf(keys: Keys) -> str:
    return "document" + "".join(f"[{duck.quote_text(key)}]" for key in keys)


def _json_path(keys: Keys) -> str:
    return duck.quote_text("$" + "".join("." + exact.dump(key) for key in keys))
