"""Delta, Iceberg and Hudi tables keep deleted rows in their folders, and Spark's streams those of failed tries.

Only their logs say which files count.
"""

import fnmatch
import json
import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import pyarrow

from evalbatch.errors import InputError, first_line, import_extra
from evalbatch.sources.files.input_file import InputFile, local_status
from evalbatch.sources.files.object_stores import DeniedError, is_url, list_objects, status_of

# For each kind of table, the folder of its log and a file in there. Delta may keep an Iceberg log too.
_LOGS = {
    "Delta": ("_delta_log", "[0-9]*"),
    "Hudi": (".hoodie", "hoodie.properties"),
    "Iceberg": ("metadata", "*.metadata.json*"),
    "Spark": ("_spark_metadata", "[0-9]*"),
}
# Features that leave a live file's rows and names as plain Parquet has them, or that are checked one by one.
_KNOWN_FEATURES = re.compile("(?i)timestamp|vacuum|checkpoint|typeWidening|variant|deletionVectors|columnMapping")
_LOOKUPS_AT_ONCE = 16
_SPARK_PART = re.compile(r"part-\d+-[^/]*$")

Partitions = tuple[tuple[str, str | None], ...]


def live_files(files: list[InputFile]) -> list[InputFile]:
    """The files, less those that their table's log does not count."""
    in_tables = (file.location for file in files if file.kind == "parquet" or _SPARK_PART.search(file.label))
    folders = sorted(_folders_above(in_tables))
    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        kinds = (pool.map if any(map(is_url, folders)) else map)(_table_kind, folders)
        tables = {folder: kind for folder, kind in zip(folders, kinds, strict=True) if kind}
    for root, kind in tables.items():
        if kind not in ("Delta", "Spark"):
            raise InputError(
                f"{root} is an Apache {kind} table, whose files also hold deleted and overwritten rows."
                " Export its current rows as Parquet, and score those."
            )
        found = {file.location for file in files}
        live = _delta_files(root) if kind == "Delta" else _spark_files(root, found)
        present = list_objects(f"{root}/") if is_url(root) and live.keys() - found else ()
        for location in sorted(live.keys() - found):
            if location not in present and not os.path.exists(location):
                raise InputError(f"The {kind} table {root} lacks its file {location}. Copy the table again.")
        inside = root + ("/" if is_url(root) else os.sep)
        kept = [file for file in files if file.location in live or not file.location.startswith(inside)]
        if not kept:
            raise InputError(f"None of these files is part of the {kind} table {root} now. Name the table's folder.")
        files = [replace(file, partitions=live[file.location]) if file.location in live else file for file in kept]
    return files


def _table_kind(folder: str) -> str | None:
    for kind, (log_folder, pattern) in _LOGS.items():
        if fnmatch.filter(_names_in(f"{folder}/{log_folder}/"), pattern):
            return kind
    return None


def _names_in(folder: str) -> list[str]:
    try:
        return [url.removeprefix(folder) for url in list_objects(folder)] if is_url(folder) else os.listdir(folder)
    except (OSError, DeniedError):  # credentials often reach only the user's own prefix, and not those above it
        return []


def _folders_above(locations: Iterable[str]) -> set[str]:
    """The folders that could be a table's own. A `key=value` folder of an object store is taken for a partition."""
    folders: set[str] = set()
    for location in locations:
        folder = os.path.dirname(location)
        while folder not in folders and not folder.endswith(":"):
            folders.add(folder)
            folder = os.path.dirname(folder)
    return {folder for folder in folders if not (is_url(folder) and "=" in os.path.basename(folder))}


def _spark_files(root: str, found: set[str]) -> dict[str, Partitions]:
    """The files that a stream committed, in the folders where any was found: older folders may have expired."""
    log_folder = f"{root}/_spark_metadata/"
    names = [name for name in _names_in(log_folder) if re.fullmatch(r"\d+(?:\.compact)?", name)]
    names.sort(key=lambda name: int(name.partition(".")[0]))
    # A compacted file repeats all that came before it.
    start = max((place for place, name in enumerate(names) if name.endswith(".compact")), default=0)
    live: dict[str, bool] = {}
    for name in names[start:]:
        place = log_folder + name
        status = status_of(place) if is_url(place) else local_status(place)
        with InputFile(place, place, *(status or (0, ""))).open() as stream:
            lines = stream.read().splitlines()[1:]  # the first has the version
        try:
            entries = [(unquote(entry["path"]), entry.get("action")) for entry in map(json.loads, filter(None, lines))]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{place} is damaged, so it cannot be told which files count.") from None
        for path, action in entries:
            # The path is of the place that the stream wrote to, which the folder may have left.
            *folders, file_name = path.split("/")
            inside = takewhile(lambda folder: "=" in folder and folder != os.path.basename(root), reversed(folders))
            partitions = reversed(list(inside))
            live["/".join([root, *partitions, file_name])] = action != "delete"
    locations = [each if is_url(root) else os.path.realpath(each) for each, is_live in live.items() if is_live]
    folders_found = set(map(os.path.dirname, found))
    return {location: () for location in locations if os.path.dirname(location) in folders_found}


def _delta_files(root: str) -> dict[str, Partitions]:
    """The live files by location, each with its values of the partition columns."""
    deltalake = import_extra("deltalake", "delta")
    plain_http = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
    try:
        table = deltalake.DeltaTable(root, storage_options={"allow_http": "true"} if plain_http else None)
        if feature := _feature_not_honoured(table):
            raise InputError(
                f"The Delta table {root} uses {feature}, so its files alone do not give its rows."
                " Export its current rows as Parquet, and score those."
            )
        names = table.metadata().partition_columns
        added = pyarrow.table(table.get_add_actions(flatten=True))
    except (deltalake.exceptions.DeltaError, OSError) as error:
        raise InputError(f"Cannot read the log of the Delta table {root}: {first_line(error)}") from None
    columns = {name: added[f"partition.{name}"].cast(pyarrow.string()).to_pylist() for name in names}
    locations = [f"{root}/{unquote(path)}" for path in added["path"].to_pylist()]
    return {
        location if is_url(root) else os.path.realpath(location): tuple((name, columns[name][place]) for name in names)
        for place, location in enumerate(locations)
    }


def _feature_not_honoured(table: Any) -> str | None:
    features = table.protocol().reader_features or []
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        return "column mapping"
    if "deletionVectors" in features and any(batch.num_rows for batch in table.deletion_vectors()):
        return "deletion vectors"
    return next((feature for feature in features if not _KNOWN_FEATURES.search(feature)), None)
