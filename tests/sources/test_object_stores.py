"""S3, Google Cloud Storage and Azure, each on an emulator at 127.0.0.1 with dummy or no credentials."""

import base64
import gzip
import io
import os
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import fsspec
import polars as pl
import pytest

import evalbatch
from evalbatch.sources.files import finding, input_file, object_stores
from evalbatch.sources.files.content_hashes import content_hash, grown_files
from evalbatch.sources.files.finding import find_files
from evalbatch.sources.files.slices import plan_tasks, read_task
from tests.helpers import one_rule, wait_until, write_jsonl

pytestmark = pytest.mark.filterwarnings("ignore")  # the clients' own

SUITE = one_rule({"check": "length", "min": 2})
RECORDS = [{"id": n, "reply": "x" * (n % 7)} for n in range(1000)]
LINE = b'{"reply": "ab"}\n'


@contextmanager
def emulator(*command):
    """Its URL. The command ends with the option that takes the port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*command, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as running:
        try:
            wait_until(listening)
            yield f"http://127.0.0.1:{port}"
        finally:
            running.kill()


def s3(patch):
    import boto3

    with emulator(sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port") as url:
        settings = {"ENDPOINT_URL": url, "ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy"}
        for name, value in (settings | {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
            patch.setenv(f"AWS_{name}", value)
        client = boto3.client("s3", endpoint_url=url)
        client.create_bucket(Bucket="logs")
        yield lambda key, body: client.put_object(Bucket="logs", Key=key, Body=body)


def gs(patch):
    import requests

    serve = (
        "import sys, time; from gcp_storage_emulator.server import create_server;"
        "create_server('127.0.0.1', int(sys.argv[1]), True, 'logs').start(); time.sleep(600)"
    )
    with emulator(sys.executable, "-c", serve) as url:
        patch.setenv("STORAGE_EMULATOR_HOST", url)
        patch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")  # it would ask Google for the bucket's type
        for scheme in ("gs", "gcs"):
            patch.setitem(fsspec.config.conf, scheme, {"token": "anon", "endpoint_url": url})
        yield lambda key, body: requests.post(
            f"{url}/upload/storage/v1/b/logs/o",
            body,
            params={"uploadType": "media", "name": key},
            headers={"Content-Type": "application/octet-stream"},
        ).raise_for_status()


def abfs(patch):
    if not shutil.which("azurite-blob"):
        pytest.skip("Azure's emulator is not installed: npm install -g azurite")
    from azure.storage.blob import BlobServiceClient

    key = base64.b64encode(b"dummy").decode()
    patch.setenv("AZURITE_ACCOUNTS", f"dummy:{key}")
    options = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--blobHost", "127.0.0.1"]
    with emulator("azurite-blob", *options, "--blobPort") as url:
        connection = f"DefaultEndpointsProtocol=http;AccountName=dummy;AccountKey={key};BlobEndpoint={url}/dummy"
        patch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
        container = BlobServiceClient.from_connection_string(connection).create_container("logs")
        yield lambda key, body: container.upload_blob(key, body, overwrite=True)


@pytest.fixture(scope="module", params=[s3, gs, abfs])
def bucket(request):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
            patch.delenv(name)
        patch.setenv("NO_PROXY", "127.0.0.1")
        with contextmanager(request.param)(patch) as put:
            yield f"{request.param.__name__}://logs", put


@pytest.fixture
def store(bucket):
    """A prefix of the test's own."""
    (top, put), prefix = bucket, uuid.uuid4().hex
    return SimpleNamespace(url=f"{top}/{prefix}", put=lambda key, body: put(f"{prefix}/{key}", body))


def labels(store, pattern):
    return [file.label.removeprefix(f"{store.url}/") for file in find_files([f"{store.url}/{pattern}"], Path())]


def test_folders_globs_and_files(store):
    lines, parquet = write_jsonl("log.jsonl", RECORDS).read_bytes(), io.BytesIO()
    pl.DataFrame(RECORDS[:900]).write_parquet(parquet, row_group_size=300)
    store.put("day=1/a.jsonl", lines)
    store.put("day=2/b.jsonl.gz", gzip.compress(lines))
    store.put("day=2/c.parquet", parquet.getvalue())
    store.put("day=2/_SUCCESS", b"done")
    run = evalbatch.run(SUITE, store.url, batch_bytes=20_000)
    by_day = run.sql("select day, count(*), max(source_line) from results group by 1 order by 1")
    assert by_day.rows() == [(1, 1000, 1000), (2, 1900, 1000)]
    assert labels(store, "**/*.parquet") == ["day=2/c.parquet"]
    assert labels(store, "day=1/a.jsonl") == labels(store, "day=[!2]/") == ["day=1/a.jsonl"]
    with pytest.raises(evalbatch.InputError, match=f"No input file at {store.url}/day"):
        labels(store, "day")


@pytest.mark.parametrize("bucket", [s3], indirect=True)
def test_each_object_is_downloaded_once(store, monkeypatch):
    lines, parquet = write_jsonl("log.jsonl", RECORDS).read_bytes(), io.BytesIO()
    pl.DataFrame(RECORDS).write_parquet(parquet, row_group_size=300)
    objects = {"a.jsonl": lines, "b.parquet": parquet.getvalue(), "c.json": b"[]", "d.jsonl": lines}
    for key, body in objects.items():
        store.put(key, body)
    fetched, read_range = [], input_file.read_range
    monkeypatch.setattr(input_file, "read_range", lambda *place: fetched.append(read_range(*place)) or fetched[-1])
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))
    assert evalbatch.run(SUITE, store.url, batch_bytes=10_000).summary().rows == 2000
    assert sorted(fetched) == sorted(objects.values())
    assert not list(Path().glob(".evalbatch-*"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert evalbatch.run(SUITE, store.url, batch_bytes=10_000).summary().rows == 2000


def test_odd_keys(store):
    for key in ("a//b.jsonl", "run[1]/c.jsonl", "run1/d.jsonl", "e [2].jsonl"):
        store.put(key, LINE.replace(b"ab", key.encode()))
    assert evalbatch.run(SUITE, f"{store.url}/").summary().passed == 4
    assert labels(store, "a//b.jsonl") == labels(store, "a//b*") == labels(store, "a/") == ["a//b.jsonl"]
    assert labels(store, "run[1]") == labels(store, "run[1]/*.jsonl") == ["run[1]/c.jsonl"]
    assert labels(store, "run[12]/*") == ["run1/d.jsonl"]
    assert labels(store, "e [2].jsonl") == ["e [2].jsonl"]


def test_objects_are_written_fetched_and_deleted(store):
    url, back = f"{store.url}/runs/a=1/run.json", Path("new/back")
    assert not object_stores.download(url, back) and not back.exists()
    object_stores.upload(write_jsonl("a.jsonl", RECORDS), url)
    assert object_stores.download(url, back) and back.read_bytes() == Path("a.jsonl").read_bytes()
    assert object_stores.list_folders(f"{store.url}/runs") == ["a=1"]
    assert object_stores.list_folders(f"{store.url}/runs/a=1/") == object_stores.list_folders(f"{store.url}/no") == []
    object_stores.delete(url)
    object_stores.delete(url)
    assert object_stores.status_of(url) is None


@pytest.mark.parametrize("bucket", [s3], indirect=True)
def test_a_bucket_that_does_not_exist(bucket):
    with pytest.raises(evalbatch.InputError, match="NoSuchBucket"):
        evalbatch.run(SUITE, "s3://nowhere/logs")


def test_only_the_fixed_prefix_is_listed(store, monkeypatch):
    store.put("2026-03-01.jsonl", LINE)
    store.put("2026-04-01.jsonl", LINE)
    asked, list_objects = [], finding.list_objects
    monkeypatch.setattr(finding, "list_objects", lambda prefix: asked.append(prefix) or list_objects(prefix))
    assert labels(store, "2026-03-*.jsonl") == ["2026-03-01.jsonl"]
    assert asked == [f"{store.url}/2026-03-"]


@pytest.mark.parametrize("new", [LINE, LINE.upper() * 2, LINE.upper() * 3, LINE * 3], ids=range(4))
def test_an_object_that_changes(store, new):
    store.put("a.jsonl", LINE * 2)
    files = find_files([store.url], Path())
    hashes = [content_hash(files[0])]
    [task] = plan_tasks(files, 2**20)
    store.put("a.jsonl", new)
    if new == LINE * 3:
        assert [piece.data for batch in read_task(task, 2**20) for piece in batch] == [LINE * 2]
        assert grown_files(files, hashes) == files
    else:
        with pytest.raises(evalbatch.InputError, match=r"a\.jsonl was (shortened|replaced)"):
            list(read_task(task, 2**20))
            grown_files(files, hashes)


@pytest.mark.parametrize("bucket", [s3], indirect=True)
def test_tables_on_s3(store):
    for replies in (["old"], ["new"]):
        pl.DataFrame({"reply": replies, "day": [1]}).write_delta(
            "table", mode="overwrite", delta_write_options={"partition_by": ["day"]}
        )
    for path in Path("table").rglob("*.*"):
        store.put(path.as_posix(), path.read_bytes())
    for pattern in ("", "table/day=1/*.parquet"):
        assert evalbatch.run(SUITE, f"{store.url}/{pattern}").sql("select reply, day from results").rows() == [
            ("new", 1)
        ]
    store.put("ice/data/a.parquet", b"PAR1")
    store.put("ice/metadata/v1.metadata.json", b"{}")
    with pytest.raises(evalbatch.InputError, match="ice is an Apache Iceberg table"):
        labels(store, "ice/data/")
