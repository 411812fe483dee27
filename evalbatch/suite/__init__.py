"""YAML to a validated, frozen `Suite`."""

from evalbatch.suite.loader import load_suite
from evalbatch.suite.model import Suite

__all__ = ["Suite", "load_suite"]
