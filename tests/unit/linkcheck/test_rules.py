"""dyld's rules, on synthetic binaries."""

import os
import zipfile

import pytest

from tests.support.macho import (
    FLAT,
    FRAMEWORK,
    PLUGIN,
    PYWRAP,
    REEXPORT,
    WEAK,
    macho,
    plugin_files,
    tensorflow_files,
    universal,
    write_files,
)
from tfmacenv.errors import InstallError
from tfmacenv.linkcheck.check import check_links, check_wheels
from tfmacenv.linkcheck.dyld import TENSORFLOW


def check(folder, *parts, arch=None):
    for files in parts:
        write_files(folder, files)
    return check_links(folder, arch)


@pytest.mark.parametrize("style", [1, 2, 3, "bind", "lazy"])
@pytest.mark.parametrize(
    ("item", "supplied"),
    [
        (("_TF_DimSize", FLAT), True),
        (("_TF_Dim", FLAT), True),  # behind an empty edge label
        (("_TF_Di", FLAT), False),
        (("_TF_DimSizes", FLAT), False),
        (("_TF_Own", 1), True),
        (("_TF_Own", FLAT), False),  # the module is opened with RTLD_LOCAL
        (("_TF_New", 1), True),  # re-exported
        (("_TF_Alias", 1), True),
        (("_TF_Dim", 1), False),  # two-level: being in another library is no help
        (("_TF_Gone", FLAT, "weak"), True),
        (("_TF_Gone", -3), True),
        (("_SE_InitPlugin", FLAT), True),  # its own
        (("_anything", 2), True),
        (("_objc_msgSend", FLAT), True),
        (("__ZNSt3__14coutE", FLAT), True),
        (("__ZN3tsl8internal10LogMessageC1EPKcii", FLAT), False),
    ],
)
def test_where_a_symbol_may_come_from(tmp_path, style, item, supplied):
    plugin = plugin_files(imports=[("_TF_New", 1), item], style=style)
    result, findings = check(tmp_path, tensorflow_files(), plugin)
    assert result.status == ("pass" if supplied else "fail")
    assert result.data["missing_symbols"] == ([] if supplied else [item[0]])
    assert [f.id for f in findings] == ([] if supplied else ["plugin-abi-mismatch"])


def test_weak_definition_binds_require_nothing(tmp_path):
    plugin = plugin_files(imports=[("_TF_Gone", FLAT)], style="weak")
    assert check(tmp_path, tensorflow_files(), plugin)[0].status == "pass"


def test_a_re_export_of_nothing_supplies_nothing(tmp_path):
    result, _ = check(tmp_path, tensorflow_files(symbols=["_TF_Dim"]), plugin_files())
    assert result.data["missing_symbols"] == ["_TF_New"]


def test_a_whole_library_can_be_re_exported(tmp_path):
    library = ("@loader_path/../libtensorflow_framework.2.dylib", REEXPORT)
    module = {TENSORFLOW: macho(name=PYWRAP, libraries=[library])}
    assert check(tmp_path, tensorflow_files(), module, plugin_files())[0].status == "pass"


def test_the_library_is_found_by_install_name_not_by_file_name(tmp_path):
    result, [finding] = check(tmp_path, tensorflow_files(name="renamed.dylib"), plugin_files())
    assert (result.data["missing_libraries"], result.data["missing_symbols"]) == ([PYWRAP], [])
    assert PYWRAP in finding.summary
    (tmp_path / "_solib_darwin").symlink_to("tensorflow/python")
    assert check_links(tmp_path)[0].status == "pass"


def test_a_weak_library_may_be_absent(tmp_path):
    plugin = plugin_files(imports=[("_TF_Gone", 1)], libraries=[("@rpath/none.dylib", WEAK)])
    assert check(tmp_path, tensorflow_files(), plugin)[0].status == "pass"


@pytest.mark.parametrize(
    ("parts", "arch", "culprit"),
    [
        ([tensorflow_files(), plugin_files("x86_64")], None, f"{PLUGIN} is built for x86_64"),
        ([tensorflow_files(), plugin_files()], "x86_64", f"{TENSORFLOW} is built for arm64"),
        ([{TENSORFLOW: b"\x7fELF" + bytes(60)}, plugin_files()], None, "is built for Linux"),
    ],
)
def test_wrong_architecture(tmp_path, parts, arch, culprit):
    _, [finding] = check(tmp_path, *parts, arch=arch)
    assert finding.id == "wrong-architecture-binary"
    assert culprit in finding.summary


@pytest.mark.parametrize(("arch", "status"), [("arm64", "pass"), ("x86_64", "fail")])
def test_a_universal_plugin_is_read_at_the_right_slice(tmp_path, arch, status):
    intel = plugin_files("x86_64", [("_TF_Gone", FLAT)])[PLUGIN]
    plugin = {PLUGIN: universal(x86_64=intel, arm64=plugin_files()[PLUGIN])}
    result, _ = check(tmp_path, tensorflow_files(arch), plugin)
    assert (result.status, result.data["arch"]) == (status, arch)


@pytest.mark.parametrize(
    "parts",
    [[], [tensorflow_files()], [plugin_files()], [{"tensorflow-plugins/libxpu.so": b"\x7fELF"}]],
)
def test_nothing_to_check_is_skipped(tmp_path, parts):
    result, findings = check(tmp_path, *parts)
    assert (result.status, findings) == ("skipped", [])


@pytest.mark.parametrize("path", [PLUGIN, TENSORFLOW, FRAMEWORK])
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("nowhere")])
def test_something_else_in_a_binarys_place(tmp_path, path, make):
    write_files(tmp_path, {**tensorflow_files(), **plugin_files()})
    (tmp_path / path).unlink()
    make(tmp_path / path)
    result, [finding] = check_links(tmp_path)
    assert (result.status, finding.id) == ("fail", "damaged-binary")
    assert os.path.basename(path) in finding.summary


def wheel(path, files, prefix=""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(prefix + name, data)
    return path


@pytest.mark.parametrize("prefix", ["", "tensorflow_metal-0.8.0.data/purelib/"])
def test_wheels_are_checked_as_if_installed(tmp_path, prefix):
    plugin = plugin_files(imports=[("_TF_New", 1), ("_TF_Gone", FLAT)])
    wheels = [wheel(tmp_path / "a.whl", tensorflow_files()), wheel("b.whl", plugin, prefix)]
    assert check_wheels(wheels, "arm64") == check(tmp_path / "site", tensorflow_files(), plugin)


def test_a_truncated_wheel_is_a_failed_download(tmp_path):
    path = wheel(tmp_path / "a.whl", tensorflow_files())
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InstallError, match=r"a\.whl is not a readable wheel"):
        check_wheels([path], "arm64")
