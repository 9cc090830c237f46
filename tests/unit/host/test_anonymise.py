import platform

import pytest

from tfmacenv.host.anonymise import anonymise


@pytest.fixture(autouse=True)
def person(monkeypatch):
    monkeypatch.setenv("HOME", "/Volumes/Data/ann")
    for name in ("USER", "LOGNAME"):
        monkeypatch.setenv(name, "ann")
    monkeypatch.setattr(platform, "node", lambda: "Anns-MacBook.local")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in /Volumes/Data/ann/x/.venv.", "in ~/x/.venv."),
        ("/Volumes/Data/anna/x", "/Volumes/Data/anna/x"),
        ("'/Users/other.name/a' /home/b", "'/Users/USER/a' /home/USER"),
        (r"C:\Users\other\a", r"C:\Users\USER\a"),
        ("/private/var/folders/zz/k3_9x/T/a", "/private/var/folders/USER/T/a"),
        ("/tmp/pytest-of-ann/Ann_env cannot", "/tmp/pytest-of-USER/USER_env cannot"),
        ("on Anns-MacBook.local, anns-macbook", "on HOST, HOST"),
        ("Serial Number (system): C02XK0AAJG5H", "Serial Number (system): ****"),
        (
            '"_spdisplays_display-serial-number": "fd62"',
            '"_spdisplays_display-serial-number": "****"',
        ),
        ("HF_TOKEN=abc123 Authorization: Bearer xyz", "HF_TOKEN=**** Authorization: Bearer ****"),
        ("https://me:pw@example.test/simple", "https://****@example.test/simple"),
        ("by someone@example.test.", "by EMAIL."),
    ],
)
def test_what_is_removed(text, expected):
    assert anonymise(text) == expected


def test_the_facts_of_a_bug_report_stay(monkeypatch):
    monkeypatch.setenv("USER", "tensorflow")
    monkeypatch.setenv("HOME", "/")
    text = "tensorflow 2.18.1, /opt/homebrew/opt/python@3.12/bin, @rpath/a.so, serialized: yes"
    assert anonymise(text) == text
