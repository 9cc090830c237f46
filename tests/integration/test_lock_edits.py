"""`lock --check` notices an edit that changes what is installed, and `lock` mends it."""

import re
from pathlib import Path

import pytest

from tests.support.cli import invoke
from tests.support.team import lock, run_fix, serve_team

DIGEST = "ab" * 32
ADDED = {
    ".toml": '\n[[packages]]\nname = "more"\nversion = "1.0"\nwheels = [{ url = "https://index.'
    f'example/more-1.0-py3-none-any.whl", hashes = {{ sha256 = "{DIGEST}" }} }}]\n',
    ".txt": f"more==1.0 --hash=sha256:{DIGEST}\n",
}
EDITS = {
    "hash": lambda text, _: re.sub(r'(sha256(:| = "))\w{64}', rf"\g<1>{DIGEST}", text, count=1),
    "version": lambda text, _: re.sub(r'(extra(==|-|"\nversion = "))1\.0', r"\g<1>0.9", text),
    "added": lambda text, suffix: text + ADDED[suffix],
    "marker": lambda text, _: "'arm64' and os_name == 'nt'".join(text.rsplit("'arm64'", 1)),
    "renamed": lambda text, _: text.replace("keras", "other"),
}


@pytest.fixture(params=["pylock.toml", "requirements-lock.txt"])
def path(request, index):
    serve_team(index)
    lock("-o", request.param, "--with", "extra")
    return Path(request.param)


def check():
    return invoke("lock", "--check", "--json")


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_noticed_and_mended(path, edit):
    before = path.read_text()
    path.write_text(EDITS[edit](before, path.suffix))
    done = check()
    assert (done.code, done.ids[:1]) == (1, ["lock-inconsistent"])
    assert run_fix(done, "lock-inconsistent").code == 0
    assert (path.read_text(), check().code) == (before, 0)


def test_comments_spaces_and_line_ends_are_no_edit(path):
    text = path.read_text().replace("\n\n", "\n\n# Ask before upgrading.\n\n") + "# The end\n"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert (check().code, lock().result["changed"]) == (0, False)


def test_a_lock_with_no_checksum_passes_untouched_and_gets_one_on_request(path):
    whole = path.read_text()
    released = re.sub(r"(?m)^.*checksum = .*\n", "", whole)
    path.write_text(released)
    assert (check().code, check().result["checksum"]) == (0, None)
    assert (lock().result["changed"], path.read_text()) == (False, released)
    path.write_text(released + ADDED[path.suffix])
    assert check().ids == ["lock-inconsistent"]
    path.write_text(released)
    lock("--force")
    assert path.read_text() == whole
