"""The `tool_calls` check. Importing it makes it known."""

from evalbatch.checks.tool_calls import check  # noqa: F401
