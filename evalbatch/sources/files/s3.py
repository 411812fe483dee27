"""S3 through boto3, with the few methods of an fsspec file system that are needed.

fsspec's own client for S3 pins botocore, and so cannot be installed beside a current boto3.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
import botocore
from botocore.config import Config
from botocore.exceptions import ClientError

_CONNECTIONS = 32


class S3:
    """Paths are `bucket/key`."""

    def __init__(self) -> None:
        session = boto3.Session()
        # Without credentials, a public bucket can still be read.
        signature = None if session.get_credentials() else botocore.UNSIGNED
        self._client = session.client(
            "s3", config=Config(signature_version=signature, max_pool_connections=_CONNECTIONS)
        )

    def info(self, path: str) -> dict[str, Any]:
        with _as_os_errors():
            head = self._client.head_object(**_address(path))
        return {"type": "file", "size": head["ContentLength"], "ETag": head["ETag"]}

    def find(self, folder: str, prefix: str, detail: bool) -> dict[str, dict[str, Any]]:
        bucket, _, start = f"{folder}/{prefix}".partition("/")
        with _as_os_errors():
            return {
                f"{bucket}/{each['Key']}": {"type": "file", "size": each["Size"], "ETag": each["ETag"]}
                for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=start)
                for each in page.get("Contents", ())
            }

    def ls(self, path: str, detail: bool) -> list[dict[str, Any]]:
        """Only the folders."""
        bucket, _, start = path.partition("/")
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=start, Delimiter="/")
        with _as_os_errors():
            folders = [each["Prefix"] for page in pages for each in page.get("CommonPrefixes", ())]
        return [{"type": "directory", "name": f"{bucket}/{folder}"} for folder in folders]

    def cat_file(self, path: str, start: int, end: int) -> bytes:
        return bytes(self._client.get_object(**_address(path), Range=f"bytes={start}-{end - 1}")["Body"].read())

    def get_file(self, path: str, local_path: str) -> None:
        with _as_os_errors():
            self._client.download_file(**_address(path), Filename=local_path)

    def put_file(self, local_path: str, path: str) -> None:
        self._client.upload_file(local_path, **_address(path))

    def rm_file(self, path: str) -> None:
        self._client.delete_object(**_address(path))


def _address(path: str) -> dict[str, str]:
    bucket, _, key = path.partition("/")
    return {"Bucket": bucket, "Key": key}


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        status, code = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"].get("Code")
        if status == 404 and code != "NoSuchBucket":
            raise FileNotFoundError(str(error)) from None
        if status in (401, 403):
            raise PermissionError(str(error)) from None
        raise
