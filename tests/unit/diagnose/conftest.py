import pytest

from tfmacenv.host import machine


@pytest.fixture(autouse=True)
def not_on_a_mac(isolated, monkeypatch):
    """On a Mac, diagnose would borrow its facts."""
    monkeypatch.setattr(machine, "read_machine", lambda: machine.Machine(False, "x86_64"))
