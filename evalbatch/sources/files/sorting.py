"""Tells a folder's data from what lies beside it. What may be data is read or refused, and never left out."""

import re
from dataclasses import replace

from evalbatch.errors import InputError
from evalbatch.sources.files.input_file import KINDS, InputFile
from evalbatch.sources.files.object_stores import EXPORT_A_DATABASE

# Why a file was skipped, where that is to be expected.
NOT_DATA = "not data"

_NOT_DATA_NAME = re.compile(
    r"""
    _(?:success|failure|started|committed|committed_vacuum|(?:common_)?metadata|manifest|schema|done|ready)
        (?:[_-]?\d+)?(?:\.json)?
    | (?:readme|licen[cs]e|notice|changelog|makefile|dockerfile|manifest|(?:md5|sha\d+)sums)(?:\.txt)?
    | thumbs\.db | .*_\$folder\$
    | .*\.(?:md|rst|html?|pdf|docx?|pptx?|png|jpe?g|gif|svg|webp|wav|mp[34]
        |ya?ml|toml|ini|cfg|py|pyc|ipynb|sh|sql|js|j2|jinja2?
        |crc|md5|sha\d*|sig|asc|lock|done|ok|metadata|dvc|idx)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LEFTOVER_SUFFIX = re.compile(
    r"\.(?:bak|backup|old|orig|te?mp|part|partial|crdownload|inprogress|_copying_|unfinished|.*~)"
)
_DATABASE_SUFFIX = re.compile(r"\.(?:db3?|sqlite3?|duckdb|ddb|mdb|accdb)")
_UNSUPPORTED_SUFFIX = re.compile(r"\.(?:xls|ods|zip|tar|tgz|xz|7z|rar|snappy|avro|orc|arrow|feather|pkl|pickle)")
_HEAD_BYTES = 2**12
_STARTS_AS_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"')
_NAME = rb'(?:"[^"\n]*"|[\w.-]*(?: [\w.-]+)?)'
# Bytes that no text has, a JSON object after some other lines, or a CSV header and a row.
_MAY_HOLD_RECORDS = re.compile(
    rb'\0|(?m:\{".*\}\r?$)|\A(?:\xef\xbb\xbf)?%b([,;\t|])%b(?:\1%b)*\r?\n.*\1' % ((_NAME,) * 3)
)


def is_named_as_no_data(label: str) -> bool:
    return _NOT_DATA_NAME.fullmatch(label.rpartition("/")[2]) is not None


def is_named_as_data(file: InputFile) -> bool:
    """Programs write their own output to `.log` and `.out`, so those say too little."""
    has_data_suffix = file.suffix in KINDS and file.suffix not in ("", ".log", ".out")
    return has_data_suffix and file.size > 0 and not is_named_as_no_data(file.label)


def typed_by_content(file: InputFile) -> InputFile | None:
    """For a file in a folder whose suffix says nothing. None if it holds no records."""
    if not file.size:
        return None
    if _problem_of_type(file):
        return file
    if _LEFTOVER_SUFFIX.fullmatch(file.suffix):
        return replace(
            file,
            problem=f"{file.label} looks like a backup or a file that is still being written, so it may or may not"
            " belong to the input. Rename or move it, or choose the files with a glob such as *.jsonl.",
        )
    try:
        with file.open() as stream:
            head = stream.read(_HEAD_BYTES)
    except InputError as error:
        return replace(file, problem=str(error))
    if _STARTS_AS_JSON.match(head):
        return file
    if head.startswith(b"PAR1") and not file.compression:
        return replace(file, file_type="parquet")
    if _MAY_HOLD_RECORDS.search(head) or KINDS.keys() & file.suffixes:
        return replace(
            file,
            problem=f"{file.label} may hold records, and its name does not say of what type. Give it a suffix such as"
            " .csv, or set `input.file_type`. To leave it out, move it, or choose the files with a glob.",
        )
    return None


def with_problem_of_type(file: InputFile) -> InputFile:
    problem = _problem_of_type(file)
    return replace(file, problem=problem) if problem else file


def _problem_of_type(file: InputFile) -> str | None:
    if _DATABASE_SUFFIX.fullmatch(file.suffix):
        return f"{file.label} is a database. {EXPORT_A_DATABASE}"
    if _UNSUPPORTED_SUFFIX.fullmatch(file.suffix):
        return f"{file.label}: {file.suffix} files cannot be read. Unpack or save it as CSV, JSONL or Parquet."
    if file.compression and not file.is_text:
        return f"{file.label}: a {file.suffix} file cannot be read inside an archive. Unpack it."
    if file.records and not file.records_optional and not file.is_json and file.kind != "eval":
        return f"{file.label} is not JSON, so `input.records` cannot apply to it. Leave one out."
    return None
