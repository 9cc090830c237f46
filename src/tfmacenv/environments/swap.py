"""Exchanging installed packages for staged ones, by renames that can be taken back.

The list of moves is written before the first one. Whether a file has moved shows in where it is,
so undoing needs no other record, and can itself be interrupted and repeated.
"""

from __future__ import annotations

import filecmp
import json
import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tfmacenv.environments.distribution import Distribution
from tfmacenv.environments.environment import Environment
from tfmacenv.errors import InputError
from tfmacenv.files import is_real_folder, list_folder, write_atomic


@dataclass
class _Moves:
    """One package's paths, from the prefix. Its metadata leaves first and arrives last."""

    old_info: list[str] = field(default_factory=list)
    old_files: list[str] = field(default_factory=list)
    new_files: list[str] = field(default_factory=list)
    new_info: list[str] = field(default_factory=list)


class Swap:
    """One exchange in the environment at `prefix`. Its files are kept in `folder`."""

    def __init__(self, folder: Path, prefix: Path) -> None:
        self._prefix = prefix
        self.stage = folder / "new"  # laid out like the prefix, for an installer to fill
        self.removed = folder / "old"
        self._list = folder / "moves.json"

    def staged(self, environment: Environment) -> Environment:
        """The stage, as an environment."""
        return Environment(self.stage / self._site(environment), self.stage)

    def apply(self, environment: Environment, remove: Collection[str] = ()) -> None:
        """Put the staged packages in the place of any of the same names, and take `remove` out."""
        moves = self._plan(environment, remove)
        displaced = self._displace(environment, moves)
        listed = {name: asdict(one) for name, one in moves.items()}
        journal = {"site": self._site(environment), "packages": listed, "displaced": displaced}
        write_atomic(self._list, json.dumps(journal))
        old = [path for one in moves.values() for path in (*one.old_info, *one.old_files)]
        _move(old, self._prefix, self.removed)
        self._prune(old, self._site(environment))
        _move((path for one in moves.values() for path in one.new_files), self.stage, self._prefix)
        _move((path for one in moves.values() for path in one.new_info), self.stage, self._prefix)

    def undo(self) -> None:
        """Take back as much as was done. A package that was installed again since is left alone."""
        if not self._list.exists():
            return
        journal = json.loads(self._list.read_bytes())
        site = journal["site"]
        present = Environment(self._prefix / site).distributions
        listed = {name: _Moves(**one) for name, one in journal["packages"].items()}
        moves = [one for name, one in listed.items() if self._as_left(name, one, present)]
        # While the old files are away, whatever is in a new file's place is that file.
        listed_new = self._inside(p for one in moves for p in (*one.new_info, *one.new_files))
        new = [path for path in listed_new if not os.path.lexists(self.stage / path)]
        for path in _bytecode(self._prefix, new):
            (self._prefix / path).unlink(missing_ok=True)
        _move(new, self._prefix, self.stage)
        self._prune(listed_new, site)  # a folder is made before its first file moves
        old = [path for one in moves for path in (*one.old_files, *one.old_info)]
        _move(self._inside(old), self.removed, self._prefix)
        self._list.unlink()

    def displaced(self) -> list[str]:
        """The files in `removed` that no package listed, and so may be the user's own."""
        return json.loads(self._list.read_bytes())["displaced"] if self._list.exists() else []

    def _site(self, environment: Environment) -> str:
        return os.path.relpath(os.path.realpath(environment.site_packages), self._prefix)

    def _plan(self, environment: Environment, remove: Collection[str]) -> dict[str, _Moves]:
        site, staged = self._site(environment), self.staged(environment).distributions
        moves = {name: _Moves() for name in (*remove, *(dist.name for dist in staged))}
        self._plan_old(environment, moves)
        taken: set[str] = set()
        for dist in staged:
            files = [path for path in _files(dist, site) if path not in taken]
            files = [path for path in files if os.path.lexists(self.stage / path)]
            if outside := set(files) - set(self._inside(files)):
                raise InputError(
                    f"{min(outside)} is behind a link that leads out of {self._prefix}."
                )
            taken.update(files)
            moves[dist.name].new_files += files
            moves[dist.name].new_info.append(f"{site}/{dist.info.name}")
        return moves

    def _plan_old(self, environment: Environment, moves: dict[str, _Moves]) -> None:
        site = self._site(environment)
        leaving = [dist for dist in environment.distributions if dist.name in moves]
        staying = [dist for dist in environment.distributions if dist.name not in moves]
        # Packages that share a namespace each list its __init__.py.
        shared = _listed(staying, site, {_top(file) for dist in leaving for file in dist.files})
        for dist in leaving:
            if dist.is_egg:
                raise InputError(f"{dist} lists none of its files, so it cannot be taken out.")
            files = [path for path in self._inside(_files(dist, site)) if path not in shared]
            files = [path for path in files if not is_real_folder(self._prefix / path)]
            moves[dist.name].old_info.append(f"{site}/{dist.info.name}")
            moves[dist.name].old_files += [*files, *_bytecode(self._prefix, files)]

    def _displace(self, environment: Environment, moves: dict[str, _Moves]) -> list[str]:
        """Add what stands in a new file's way to the old files. Return those that have no owner."""
        leaving = {path for one in moves.values() for path in one.old_files}
        different = []
        for one in moves.values():
            for path in one.new_files:
                if path in leaving or not os.path.lexists(self._prefix / path):
                    continue
                one.old_files.append(path)
                if not (path.endswith(".pyc") or _same(self._prefix / path, self.stage / path)):
                    different.append(path)
        if not different:
            return []
        owned = _listed(environment.distributions, self._site(environment), None)
        return [path for path in different if path not in owned]

    def _as_left(self, name: str, moves: _Moves, present: Sequence[Distribution]) -> bool:
        """Whether each installed copy of a package is one that this swap accounts for."""
        old = (path for path in moves.old_info if not os.path.lexists(self.removed / path))
        new = (path for path in moves.new_info if not os.path.lexists(self.stage / path))
        known = {os.path.basename(path) for path in (*old, *new)}
        return all(dist.info.name in known for dist in present if dist.name == name)

    def _inside(self, paths: Iterable[str]) -> list[str]:
        """Those that are under the prefix, also when links to folders are followed."""
        paths = list(paths)
        inside = {
            folder
            for folder in set(map(os.path.dirname, paths))
            if Path(os.path.realpath(self._prefix / folder)).is_relative_to(self._prefix)
        }
        return [path for path in paths if os.path.dirname(path) in inside]

    def _prune(self, paths: Iterable[str], site: str) -> None:
        """Remove the folders that these files left empty. Python would import them."""
        folders = {Path(folder) for folder in set(map(os.path.dirname, paths))}
        folders |= {folder / "__pycache__" for folder in folders if folder != Path(site)}
        folders = {parent for folder in folders for parent in (folder, *folder.parents)}
        for folder in sorted(folders - {Path(site), Path("include"), Path()}, reverse=True):
            with suppress(OSError):
                os.rmdir(self._prefix / folder)


def _files(dist: Distribution, site: str) -> list[str]:
    """A package's files from the prefix, without its metadata folder."""
    own = (file for file in dist.files if _top(file) != dist.info.name)
    return list(dict.fromkeys(os.path.normpath(os.path.join(site, file)) for file in own))


def _listed(dists: Iterable[Distribution], site: str, tops: Collection[str] | None) -> set[str]:
    """What these packages list, in all top folders or in some."""
    if tops is not None and not tops:
        return set()
    files = (file for dist in dists for file in dist.files if tops is None or _top(file) in tops)
    return {os.path.normpath(os.path.join(site, file)) for file in files}


def _top(file: str) -> str:
    return file.partition("/")[0]


def _bytecode(prefix: Path, paths: Iterable[str]) -> list[str]:
    """What Python has compiled from these files."""
    modules: dict[str, set[str]] = {}
    for path in paths:
        if path.endswith(".py"):
            folder, name = os.path.split(path)
            modules.setdefault(f"{folder}/__pycache__", set()).add(name.removesuffix(".py"))
    return [
        f"{cache}/{name}"
        for cache, names in modules.items()
        for name in sorted(list_folder(prefix / cache))
        if name.partition(".")[0] in names
    ]


def _move(paths: Iterable[str], source: Path, destination: Path) -> None:
    """Rename those that are there. Nothing is overwritten."""
    made: set[str] = set()
    for path in paths:
        origin, place = f"{source}/{path}", f"{destination}/{path}"
        if not os.path.lexists(origin) or os.path.lexists(place):
            continue
        if (folder := os.path.dirname(place)) not in made:
            os.makedirs(folder, exist_ok=True)
            made.add(folder)
        os.rename(origin, place)


def _same(one: Path, other: Path) -> bool:
    return one.is_file() and filecmp.cmp(one, other, shallow=False)
