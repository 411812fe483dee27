from evalbatch.checks.grounded.check import Grounded

__all__ = ["Grounded"]
