"""A change in place is whole or undone, wherever it stops."""

import os
from itertools import count
from pathlib import Path

import pytest

from tests.support.in_place import contents
from tests.support.site import install
from tfmacenv.environments.environment import Environment
from tfmacenv.environments.journal import Journal
from tfmacenv.errors import InputError

PREFIX = Path("venv")
SITE = PREFIX / "lib/python3.11/site-packages"


def ignore(_):
    pass


@pytest.fixture(autouse=True)
def packages():
    install(SITE, "one", "1", {"one/both.py": b"1", "one/old/a.py": b"", "space/__init__.py": b""})
    install(SITE, "two", "1", {"space/two.py": b"", "space/__init__.py": b""})
    install(SITE, "gone", "1", {"gone/a.py": b"", "../../../../outside.txt": b"mine"})
    Path("project.toml").write_text("old")


def change(journal):
    environment = Environment(SITE.absolute(), PREFIX.absolute())
    swap = journal.new_swap()
    files = {"one/both.py": b"2", "one/new/b.py": b""}
    install(swap.staged(environment).site_packages, "one", "2", files)
    swap.apply(environment, ["gone"])
    journal.files.write(Path("project.toml"), b"new")


def test_only_the_files_of_the_packages_that_move_are_touched():
    with Journal(PREFIX).change(ignore, ignore) as journal:
        change(journal)
    files = {str(path.relative_to(SITE)) for path in SITE.rglob("*.py")}
    assert files == {"one/both.py", "one/new/b.py", "space/__init__.py", "space/two.py"}
    assert not (SITE / "gone").exists()  # Python would import an empty folder
    assert (Path("outside.txt").read_text(), os.listdir(PREFIX)) == ("mine", ["lib"])


class Killed(BaseException):
    pass


def test_a_kill_at_any_rename_is_undone_by_the_next_run(monkeypatch):
    before, rename = contents(), os.rename
    for last in count():
        renames = count()

        def dying(*paths, renames=renames, last=last):
            if next(renames) >= last:  # from then on, so that it cannot undo anything either
                raise Killed
            rename(*paths)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(os, "rename", dying)
                with Journal(PREFIX).change(ignore, ignore) as journal:
                    change(journal)
        except Killed:
            Journal(PREFIX).recover(ignore)
            assert contents() == before
        else:
            break
    assert (last > 7, Path("project.toml").read_text()) == (True, "new")


def test_nothing_is_installed_through_a_link_that_leads_outside():
    Path("elsewhere").mkdir()
    (SITE / "one/new").symlink_to(Path("elsewhere").absolute())
    before = contents()
    with pytest.raises(InputError, match="leads out"), Journal(PREFIX).change(ignore, ignore) as j:
        change(j)
    assert contents() == before
