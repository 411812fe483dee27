"""Score language-model replies and conversations with exact code checks."""

import importlib
from typing import TYPE_CHECKING, Any

from evalbatch.errors import EvalbatchError, InputError, SuiteError, UnfinishedError
from evalbatch.version import __version__

if TYPE_CHECKING:
    from evalbatch.drafting.draft import init as init
    from evalbatch.generation.generate import generate as generate
    from evalbatch.judge.calibrating import judge_calibrate as judge_calibrate
    from evalbatch.judge.calibrating import judge_sample as judge_sample
    from evalbatch.reading.runs import Run as Run
    from evalbatch.reading.runs import compare as compare
    from evalbatch.reading.runs import open_run as open_run
    from evalbatch.reading.runs import report as report
    from evalbatch.reading.runs import sql as sql
    from evalbatch.runner.each import run_each as run_each
    from evalbatch.runner.frames import score as score
    from evalbatch.runner.prune import prune as prune
    from evalbatch.runner.run import run as run
    from evalbatch.scorecard.commands import scorecard_check as scorecard_check
    from evalbatch.scorecard.commands import scorecard_update as scorecard_update
    from evalbatch.suite import Suite as Suite
    from evalbatch.suite import load_suite as load_suite

# Imported on first use, so that each command pays only for the engines that it needs.
_HOMES = {
    "drafting.draft": ["init"],
    "runner.frames": ["score"],
    "generation.generate": ["generate"],
    "judge.calibrating": ["judge_calibrate", "judge_sample"],
    "reading.runs": ["Run", "compare", "open_run", "report", "sql"],
    "runner.each": ["run_each"],
    "runner.prune": ["prune"],
    "runner.run": ["run"],
    "scorecard.commands": ["scorecard_check", "scorecard_update"],
    "suite": ["Suite", "load_suite"],
}
__all__ = ["EvalbatchError", "InputError", "SuiteError", "UnfinishedError", "__version__"]
__all__ += [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"evalbatch.{module}"), name)
    raise AttributeError(f"module 'evalbatch' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
