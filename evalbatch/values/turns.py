"""The types of the columns `messages` and `tool_calls`, which readers write and checks read."""

from typing import Literal

import polars as pl

Role = Literal["system", "user", "assistant", "tool"]

# `arguments` is JSON text, or whatever the model wrote in its place. `failed` is null where no result is logged.
TOOL_CALLS = pl.List(pl.Struct({"name": pl.String, "arguments": pl.String, "failed": pl.Boolean}))
# `text` is null where a turn has none, and `tool_calls` is never null.
MESSAGES = pl.List(pl.Struct({"role": pl.String, "text": pl.String, "tool_calls": TOOL_CALLS}))
