import os
import signal

import pytest
from hypothesis import settings

from tests.support.index import SmallIndex
from tfmacenv.host import machine

os.environ["UV_PYTHON_DOWNLOADS"] = "never"
# nox points these at its own venv, where a test's bare `uv` would then install.
for variable in ("UV_PYTHON", "UV_PROJECT_ENVIRONMENT"):
    os.environ.pop(variable, None)
# A job that a script starts in the background ignores these, and so would every child of a test.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(item.config.rootpath / "tests" / "real"):
            item.add_marker(pytest.mark.real)


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Every test starts in an empty folder, with no active environment and a cache of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFMACENV_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("KERAS_HOME", str(tmp_path_factory.mktemp("keras")))
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "KERAS_BACKEND", "TF_USE_LEGACY_KERAS"):
        monkeypatch.delenv(name, raising=False)
    machine.read_machine.cache_clear()
    machine.read_gpus.cache_clear()


@pytest.fixture
def index(monkeypatch, tmp_path_factory):
    """An empty index on loopback, and no other."""
    server = SmallIndex()
    server.use(monkeypatch, tmp_path_factory.mktemp("installer-caches"))
    yield server
    server.close()
