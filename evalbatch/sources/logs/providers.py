"""The envelopes of model providers' own exports. Each takes JSON records and gives their `FACTS`."""

import polars as pl

from evalbatch.sources.logs.bodies import BODY, read_body
from evalbatch.sources.logs.calls import facts, first_understood, merged, moment
from evalbatch.sources.logs.content import MESSAGE, read_message
from evalbatch.sources.logs.shapes import JSON, NUMBER, TEXT, all_text, at, embedded, fields, given, project
from evalbatch.values.series import masked


def _or_bare_body(records: pl.Series, wrapped: pl.Series, found: pl.DataFrame) -> pl.DataFrame:
    """Applications often log the response body with no envelope."""
    if (wrapped | records.is_null()).all():
        return found
    bare = project(masked(records, ~wrapped), BODY)
    return first_understood(found, read_body(bare))


def read_openai(records: pl.Series) -> pl.DataFrame:
    record = fields(
        records, {"id": TEXT, "custom_id": TEXT, "error": JSON, "response": {"status_code": NUMBER, "body": BODY}}
    )
    own = facts(
        record,
        id=pl.coalesce("custom_id", "id"),
        failed=given("error") | (at("response", "status_code") != 200) | at("response", "body", "error").is_not_null(),
        not_llm=at("response", "body", "object") == "list",  # embeddings
    )
    wrapped = record["response"].is_not_null() | record["error"].is_not_null()
    return merged(own, _or_bare_body(records, wrapped, read_body(record["response"].struct.field("body"))))


def read_anthropic(records: pl.Series) -> pl.DataFrame:
    record = fields(records, {"id": TEXT, "custom_id": TEXT, "result": {"type": TEXT, "message": BODY}})
    own = facts(
        record, id=pl.coalesce("custom_id", "id"), failed=at("result", "type").is_in(["errored", "expired", "canceled"])
    )
    return merged(
        own, _or_bare_body(records, record["result"].is_not_null(), read_body(record["result"].struct.field("message")))
    )


def read_messages(records: pl.Series) -> pl.DataFrame:
    record = fields(records, {"id": TEXT, "model": TEXT, "messages": TEXT})
    record = record.with_columns(messages=project(embedded(record["messages"]), [MESSAGE]))
    role = pl.element().struct.field("role")
    last = record.select(
        pl.col("messages").list.filter(role.is_in(["assistant", "model", "ai"])).list.last()
    ).to_series()
    understood = pl.col("messages").list.eval(role.is_not_null()).list.all().fill_null(False)
    return merged(facts(record, id=pl.col("id"), model=pl.col("model"), understood=understood), read_message(last))


def read_gemini(records: pl.Series) -> pl.DataFrame:
    record = fields(records, all_text("key custom_id id status error processed_time response"))
    failed = given("error") | ~pl.col("status").is_in(["", "{}"])
    own = facts(
        record,
        id=pl.coalesce("key", "custom_id", "id"),
        failed=failed & (given("response") | given("key") | given("processed_time")),
        timestamp=moment(pl.col("processed_time")),
    )
    found = read_body(project(embedded(record["response"]), BODY))
    return merged(own, _or_bare_body(records, record["response"].is_not_null(), found))
