"""Real environments. With uv's cache warm each takes seconds, and hard links take no room."""

import shutil

import pytest

from tests.support.cli import tfmacenv


@pytest.fixture(scope="session")
def make_twin(tmp_path_factory):
    """make_twin("--profile", "keras2") builds a new, unvalidated twin and returns its path."""
    made = []

    def make(*flags):
        made.append(tmp_path_factory.mktemp("twin") / "venv")
        done = tfmacenv("create", made[-1], "--no-verify", "--json", *flags)
        if done.ids[:1] == ["python-not-found"]:
            pytest.skip(done.json["findings"][0]["summary"])
        assert done.code == 0, done.text
        return made[-1]

    yield make
    for path in made:
        shutil.rmtree(path, ignore_errors=True)
