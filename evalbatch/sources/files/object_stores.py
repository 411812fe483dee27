"""Lists, reads and writes objects on S3, Google Cloud Storage and Azure."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from evalbatch.errors import EvalbatchError, InputError, UnfinishedError, first_line, import_extra

# Each scheme's fsspec client, and the extra that installs it. S3 needs none.
_CLIENTS = {"gs": ("gcsfs", "gcs"), "abfs": ("adlfs", "azure"), "abfss": ("adlfs", "azure")}
_URL = re.compile(r"(?P<top>(?P<scheme>[^:]+)://(?P<bucket>[^/@]*)[^/]*)/?(?P<key>.*)", re.DOTALL)
_DATABASE_SCHEME = re.compile(
    r"(?i)sql|postgres|maria|mongo|duckdb|clickhouse|snowflake|bigquery|redshift|oracle|databricks|trino|presto|[jo]dbc"
)
EXPORT_A_DATABASE = (
    "Export the rows to Parquet, JSONL or CSV with its own client, and score that file. DuckDB can do so for its own"
    " files, SQLite, Postgres and MySQL:"
    """ duckdb -c "attach 'DATABASE' as db; copy (from db.TABLE) to 'replies.parquet'\""""
)


class Status(NamedTuple):
    size: int
    version: str  # changes when the file does


class DeniedError(InputError):
    """The credentials do not reach this place."""


def is_url(location: str) -> bool:
    return "://" in location


def status_of(url: str) -> Status | None:
    """None if there is no such object."""
    store, path = _store_and_path(url)
    try:
        info = store.info(path)
    except FileNotFoundError:
        return None
    except Exception as error:  # each client has errors of its own
        raise _cannot_list(url, error) from None
    return _status(info) if info["type"] == "file" else None


def list_objects(prefix: str) -> dict[str, Status]:
    """By URL, the objects whose URL starts so. The prefix has the slash after the bucket."""
    store, path = _store_and_path(prefix)
    folder, _, stem = path.rpartition("/")
    try:
        # The clients drop a folder's last slashes, so after `//` the stem is matched here alone.
        listing = store.find(folder, prefix="" if folder.endswith("/") else stem, detail=True)
    except FileNotFoundError:
        return {}
    except Exception as error:
        raise _cannot_list(prefix, error) from None
    return {
        prefix + name.removeprefix(path): _status(listing[name])
        for name in listing
        if name.startswith(path) and not name.endswith("/") and listing[name]["type"] == "file"
    }


def list_folders(url: str) -> list[str]:
    """The names of the folders directly inside this one, whatever they hold."""
    store, path = _store_and_path(url.rstrip("/") + "/")
    try:
        listing = store.ls(path, detail=True)
    except FileNotFoundError:
        return []
    except Exception as error:
        raise _cannot_list(url, error) from None
    names = {each["name"].removeprefix(path).rstrip("/") for each in listing if each["type"] == "directory"}
    return sorted(names - {"", path.rstrip("/")})


def read_range(url: str, start: int, end: int) -> bytes:
    store, path = _store_and_path(url)
    with _unfinished_if_it_fails("read", url):
        return bytes(store.cat_file(path, start=start, end=end))


def download(url: str, local_path: Path) -> bool:
    """False if there is no such object."""
    store, path = _store_and_path(url)
    local_path.parent.mkdir(parents=True, exist_ok=True)
    with _unfinished_if_it_fails("read", url), suppress(FileNotFoundError):
        store.get_file(path, str(local_path))
        return True
    local_path.unlink(missing_ok=True)  # some clients open it before they ask
    return False


def upload(local_path: Path, url: str) -> None:
    """The object appears whole or not at all."""
    store, path = _store_and_path(url)
    with _unfinished_if_it_fails("write", url):
        store.put_file(str(local_path), path)


def delete(url: str) -> None:
    store, path = _store_and_path(url)
    with _unfinished_if_it_fails("delete", url), suppress(FileNotFoundError):
        store.rm_file(path)


@contextmanager
def _unfinished_if_it_fails(verb: str, url: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UnfinishedError(f"Cannot {verb} {url}: {first_line(error)}") from None


def _status(info: dict[str, Any]) -> Status:
    return Status(info["size"], str(info.get("ETag") or info.get("etag")).strip('"'))


def _cannot_list(url: str, error: Exception) -> EvalbatchError:
    statuses = {getattr(error, name, None) for name in ("code", "status_code")}
    is_denied = isinstance(error, PermissionError) or statuses & {401, 403} or str(error).startswith("Forbidden")
    return (DeniedError if is_denied else InputError)(
        f"Cannot list {url}: {first_line(error)}. Check the bucket and your credentials."
    )


def _store_and_path(url: str) -> tuple[Any, str]:
    parts = _URL.match(url)
    if _DATABASE_SCHEME.search(scheme := url.partition("://")[0]):
        raise InputError(f"A {scheme}:// URL names a database. {EXPORT_A_DATABASE}")
    if not parts or parts["scheme"] not in ("s3", *_CLIENTS):
        raise InputError(
            f"{url}: only local paths and s3://, gs:// and abfs:// URLs can be used. Copy it to one of those."
        )
    if not re.fullmatch(r"[\w.-]+", parts["bucket"]) or url == parts["top"]:
        raise InputError(f"{url} needs a bucket's whole name, with no wildcard, and then a slash.")
    settings = [pair for pair in os.environ.items() if pair[0].startswith(("AWS_", "AZURE_", "GOOGLE_", "STORAGE_"))]
    return _store(parts["scheme"], parts["top"], frozenset(settings)), f"{parts['bucket']}/{parts['key']}"


@cache
def _store(scheme: str, top: str, settings: frozenset[tuple[str, str]]) -> Any:
    """A client reads the environment once, so other `settings` need another."""
    if scheme == "s3":
        from evalbatch.sources.files.s3 import S3  # boto3 is slow to import

        connect: Callable[[], Any] = S3
    else:
        client, extra = _CLIENTS[scheme]
        import_extra(client, extra)
        fsspec = import_extra("fsspec", extra)

        def connect() -> Any:
            return fsspec.url_to_fs(top, skip_instance_cache=True, use_listings_cache=False)[0]

    try:
        return connect()
    except Exception as error:
        raise _cannot_list(top, error) from None
