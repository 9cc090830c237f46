import shutil
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[2] / "samples" / "locks"


@pytest.fixture(params=["pylock.toml", "requirements-lock.txt"])
def sample(request):
    """A copy of a lock in the first format of its kind. Its hosts and hashes are made up."""
    return Path(shutil.copy(SAMPLES / request.param, request.param))
