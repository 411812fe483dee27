"""The `grounded` check. Importing it makes it known."""

from evalbatch.checks.grounded import check  # noqa: F401
