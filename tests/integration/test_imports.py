"""What counts as a failed import, on synthetic packages in a real child process."""

import pytest

from tests.support.fake_tensorflow import fake_venv
from tests.support.site import install
from tests.support.standin_gpu import site_packages
from tfmacenv.environments.locate import find_environment
from tfmacenv.verify.imports import import_packages

CATCH = "import logging, traceback, warnings\ntry:\n    {}\nexcept Exception as error:\n    {}\n"


def check(path, packages):
    venv = fake_venv(path / "venv")
    for name, files in packages.items():
        install(site_packages(venv), name, "1.0", {k: v.encode() for k, v in files.items()})
    return import_packages(find_environment(venv).interpreter, packages, lambda _: None)


def package(init, **modules):
    return {"tool/__init__.py": init, **{f"tool/{name}.py": text for name, text in modules.items()}}


@pytest.mark.parametrize(
    ("files", "kind", "words"),
    [
        (package("import absent"), "raised", "No module named 'absent'"),
        (package("raise SystemExit('give me a GPU')"), "raised", "give me a GPU"),
        (package("import os; os._exit(3)"), "crash", "exit code 3"),
        (package(CATCH.format("import absent", "logging.exception('oh')")), "hidden", "absent"),
        (package(CATCH.format("1 / 0", "traceback.print_exc()")), "hidden", "ZeroDivisionError"),
        (
            package(
                CATCH.format("from . import base, core", "pass"),
                base="",
                core="from tensorflow import gone",
            ),
            "hidden",
            "cannot import name 'gone' from 'tensorflow'",
        ),
        (
            package(
                CATCH.format("from . import core", "warnings.warn(str(error))"),
                core="raise TypeError('descriptors cannot be created')",
            ),
            "hidden",
            "descriptors",
        ),
        (
            package("import warnings; warnings.warn('ops.so: undefined symbol: _ZN3tsl')"),
            "native",
            "undefined symbol",
        ),
        (
            {**package(CATCH.format("from . import fast", "pass")), "tool/fast.so": "not a binary"},
            "native",
            "fast.so",
        ),
        (package("", api="import tensorflow; tensorflow.estimator"), "raised", "estimator"),
        (package("", models="import PIL", utils="import PIL"), "raised", "'PIL'"),
        ({"other_name/__init__.py": "1 / 0"}, "raised", "ZeroDivisionError"),
        ({"one.py": "", "two.py": "1 / 0"}, "raised", "ZeroDivisionError"),
        ({"space/tool/__init__.py": "1 / 0"}, "raised", "ZeroDivisionError"),
    ],
)
def test_a_failure_is_noticed(tmp_path, files, kind, words):
    (failure,) = check(tmp_path, {"tool": files}).failures
    assert (failure.package, failure.kind) == ("tool", kind)
    assert words in failure.error
    assert str(tmp_path) not in failure.error


@pytest.mark.parametrize(
    "files",
    [
        package(CATCH.format("import absent", "warnings.warn(str(error))")),
        package(CATCH.format("from . import plots", "pass"), plots="import matplotlib_absent"),
        package(CATCH.format("from tensorflow.engine import x", "import tensorflow")),
        package("print('Could not load libcudart.so: cannot open shared object file')"),
        package("import sys; print('{\"reply\": 1}'); assert not sys.stdin.read()"),
        package("import os, sys; os.chdir('/'); sys.stdin.fileno()"),
        package(
            CATCH.format("from . import base, keras", "pass") + "keras_version = 1",
            base="",
            keras="from tool import keras_version",
        ),
        package("", plots="import matplotlib", one="import torch", two="import torch"),
        package("", windows="import winreg", train="raise ValueError('keras')"),
        {**package(""), "tests/__init__.py": "1 / 0", "setup.py": "1 / 0"},
        {"sklearn/__init__.py": "", "examples/__init__.py": "1 / 0", "run_me.py": "1 / 0"},
    ],
)
def test_what_healthy_packages_do_is_no_failure(tmp_path, files):
    found = check(tmp_path, {"tool": files})
    assert (found.imported, found.failures) == (("tool",), ())


def test_one_package_is_not_blamed_for_another(tmp_path):
    packages = {
        "first": {"first.py": "import builtins; builtins.spoilt = True"},
        "second": {"second.py": "import builtins; assert not hasattr(builtins, 'spoilt')"},
        "third": {"third.py": "import os; os.abort()"},
        "fourth": {"fourth.py": ""},
        "data": {"share/words.txt": ""},
    }
    found = check(tmp_path, packages)
    assert (found.imported, found.skipped) == (("first", "second", "fourth"), ("data",))
    assert [failure.package for failure in found.failures] == ["third"]


def test_an_editable_project_is_imported_and_its_scripts_are_not_run(tmp_path):
    project = tmp_path / "src/mine"
    project.mkdir(parents=True)
    (project / "__init__.py").write_text("")
    (project / "fit.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    origin = {"my_app-1.0.dist-info/direct_url.json": '{"dir_info": {"editable": true}}'}
    found = check(tmp_path, {"my-app": {"_my_app.pth": f"{project.parent}\n", **origin}})
    assert (found.imported, (tmp_path / "ran").exists()) == (("my-app",), False)
