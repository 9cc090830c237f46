import io
import tarfile
import zipfile

import pytest

from tfmacenv.files import TEXT_LIMIT
from tfmacenv.installers.sdist import declared_requirements

HEAD = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
REQUIRES = "demo.egg-info/requires.txt"


@pytest.fixture(params=[".tar.gz", ".zip"])
def pack(request, tmp_path):
    def pack(members):
        path = tmp_path / f"demo-1.0{request.param}"
        members = {f"demo-1.0/{name}": text.encode() for name, text in members.items()}
        if request.param == ".zip":
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
                for name, data in members.items():
                    zipped.writestr(name, data)
            return path
        with tarfile.open(path, "w:gz") as tar:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
        return path

    return pack


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"PKG-INFO": f"{HEAD}Requires-Dist: six>=1\n", REQUIRES: "other\n"}, ("six>=1",)),
        ({"PKG-INFO": HEAD, REQUIRES: "six\r\nnumpy<2\r\n"}, ("six", "numpy<2")),
        ({f"src/{REQUIRES}": "six\n"}, ("six",)),
        ({f"a/{REQUIRES}": "other\n", REQUIRES: "six\n"}, ("six",)),
        ({REQUIRES: "[plot]\nmatplotlib\n"}, ('matplotlib; extra == "plot"',)),
        ({REQUIRES: '[:os_name == "nt"]\ncolorama\n'}, ('colorama; os_name == "nt"',)),
        ({REQUIRES: "six\nnot a requirement\n"}, ("six",)),
        ({"PKG-INFO": f"{HEAD}\nRequires-Dist: in-the-description\n"}, ()),
        ({"PKG-INFO": HEAD, f"tests/data/{REQUIRES}": "other\n"}, ()),
        ({"vendored/PKG-INFO": f"{HEAD}Requires-Dist: other\n"}, ()),
        ({REQUIRES: "six" + "\n" * TEXT_LIMIT}, ()),
        ({"setup.py": "raise SystemExit"}, ()),
    ],
)
def test_declared_requirements(pack, tmp_path, members, expected):
    archive = pack(members)
    assert declared_requirements(archive) == expected
    assert list(tmp_path.iterdir()) == [archive]


def test_a_damaged_archive_does_not_raise(pack):
    archive = pack({"PKG-INFO": f"{HEAD}Requires-Dist: six\n"})
    whole = archive.read_bytes()
    for data in (b"", b"<html>", whole[: len(whole) // 2]):
        archive.write_bytes(data)
        assert declared_requirements(archive) == ()
    for at in range(len(whole)):
        archive.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        assert isinstance(declared_requirements(archive), tuple)


def test_a_missing_archive_declares_nothing(tmp_path):
    assert declared_requirements(tmp_path / "demo-1.0.tar.gz") == ()


def test_a_link_is_not_followed(tmp_path):
    archive = tmp_path / "demo-1.0.tar.gz"
    link = tarfile.TarInfo("demo-1.0/PKG-INFO")
    link.type, link.linkname = tarfile.SYMTYPE, "missing"
    with tarfile.open(archive, "w:gz") as tar:
        tar.addfile(link)
    assert declared_requirements(archive) == ()
