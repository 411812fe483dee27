import logging
import sys
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from evalbatch.cli import main
from evalbatch.values import decode
from tests.chat_server import KEY, chat_server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "EVALBATCH_CACHE", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("EVALBATCH_DEBUG", "1")


@pytest.fixture(autouse=True, scope="session")
def _guards_on_small_inputs():
    """So that a test's few hundred short rows take the path that a real log takes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decode, "_SHORT_BYTES", 0)
        yield


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs the command line in this process."""
    logger = logging.getLogger("evalbatch")
    for setting in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logger, setting, getattr(logger, setting))

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["evalbatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        sys.stdout.flush()
        out, err = capfd.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return call


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with chat_server() as state:
        yield state
