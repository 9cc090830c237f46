"""The docs and the layout are held to the code."""

import ast
import re
import runpy
import shlex
from pathlib import Path

import click
import pytest

from tests.support.cli import invoke, tfmacenv
from tfmacenv import __version__
from tfmacenv.cli.main import COMMANDS, cli

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = [
    {"matrix", "host", "linkcheck"},
    {"project"},
    {"actions"},
    {"resolver"},
    {"environments"},
    {"installers"},
    {"diagnose", "fit"},
    {"verify"},
    {"lockfile", "audit", "watch", "healing"},
    {"doctor"},
    {"repair"},
    {"operations"},
    {"cli"},
]


def parse(words):
    """Put the words to the command's parser, without running it or opening its files."""
    command, context = cli, None
    while True:
        context = click.Context(command, context, **cli.context_settings)
        known = (
            isinstance(command, click.Group) and words and command.get_command(context, words[0])
        )
        if not known:
            _, left, _ = command.make_parser(context).parse_args(words)
            assert left == [], words
            return
        command, words = known, words[1:]


def documented(text):
    """Whole command lines. A synopsis, with its brackets, is not one."""
    lines = re.findall(r"^\s*(?:\$ |- run: )?tfmacenv ([a-z-].*)$", text, re.MULTILINE)
    lines += re.findall(r"`tfmacenv ([a-z-][^`\n]*)`", text)
    commands = (re.split(r" (?:[|>#]|&&|2>| )", line)[0] for line in lines)
    return [
        line
        for line in commands
        if line.split()[0] in COMMANDS and not re.search(r"\[\w|\[-", line)
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_commands_parse_and_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    for line in documented(text):
        parse(shlex.split(line))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = (page.parent / target if target else page).read_text("utf-8")
        titles = re.findall(r"^#+ (.*)$", linked, re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
        assert anchor in ("", *anchors), (target, anchor)


@pytest.mark.parametrize("name", [*COMMANDS, "matrix check", "matrix audit", "matrix evidence"])
def test_help_fits_80_columns_and_has_examples_that_parse(name):
    text = invoke(*name.split(), "--help").stdout
    examples = documented(text.partition("Examples:")[2])
    assert examples
    for line in examples:
        parse(shlex.split(line))
    assert max(map(len, text.splitlines())) <= 80


def test_the_generated_tables_are_current():
    script = runpy.run_path(str(ROOT / "scripts/docs_tables.py"))
    for page in script["PAGES"]:
        assert script["updated"](page) == page.read_text("utf-8"), "run nox -s docs"


def test_version_and_completion():
    assert invoke("--version").stdout == f"tfmacenv {__version__}\n"
    env = {"_TFMACENV_COMPLETE": "bash_complete", "COMP_WORDS": "tfmacenv create --prof"}
    assert tfmacenv(env={**env, "COMP_CWORD": "2"}).stdout == "plain,--profile\n"


def test_imports_point_one_way_and_only_one_module_starts_processes():
    rank = {name: level for level, layer in enumerate(LAYERS) for name in layer}
    package = ROOT / "src/tfmacenv"
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            for top, used, *_ in (f"{name}.".split(".") for name in names):
                assert top != "subprocess" or own == "process", path
                if top == "tfmacenv" and own != "__main__":
                    assert own != "probes", path
                    assert used == own or used not in rank or rank[used] < rank.get(own, 0), (
                        path,
                        used,
                    )
