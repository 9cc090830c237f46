"""What a log gives away about the process that wrote it: its OS, architecture, Python and pip."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from packaging.utils import canonicalize_name
from packaging.version import Version

from tfmacenv.diagnose.log import LogText, shorten
from tfmacenv.target import Arch, Minor, parse_arch, parse_macos, parse_python

T = TypeVar("T")

# What a long log is searched for, besides the signatures.
PHRASES = (
    *("site-packages/tensorflow", "Metal device set to", "Successfully installed", "macosx"),
    *("Installing tensorflow", "Collecting tensorflow", "pip version", "CPython", "manylinux"),
)

# A wheel that the installer chose, unlike one that it lists or refuses.
_CHOSEN = r"(?:Using cached|Downloading|Saved|filename=) \S{1,300}?"
# The platform that the installer says it has.
_OWN = (
    r"(?:platform tag \(e\.g\., |You're on \w+ \(|current platform \(|[Cc]ompatible tags: \d+ "
    r"\w+-\w+-|[Cc]urrent platform: |Default platform: )`?"
)
_MAC = r"(?:macosx|macOS|macos)"

# Each row is (cue, pattern, value, certain). The first row that matches settles the fact. Without a
# value, the pattern's group is parsed. A fact that is not certain is one that paths only suggest.
_Rule = tuple[str, str, str, bool]
_OS: tuple[_Rule, ...] = (
    ("linux", rf"(?:{_OWN}|{_CHOSEN}-)(?:many|musl)?linux\w{{0,30}}", "linux", True),
    ("win", rf"(?:{_OWN}|{_CHOSEN}-)win(?:32|_amd64|_arm64)", "windows", True),
    ("macosx", rf"(?:{_OWN}|{_CHOSEN}-)macosx\w{{0,30}}", "macos", True),
    (
        "dockerfile|/bin/sh|run |qemu|docker|from python",
        r"Dockerfile:\d|failed to solve:|/bin/sh -c|(?:\d\]|Step \d+/\d+ :) RUN\b|qemu:"
        r"|docker(?:-| )(?:compose )?(?:build|run|up)\b|FROM (?:\S{1,40}/)?python:",
        "linux",
        True,
    ),
    (
        ":\\|win|.exe|scripts",
        r"\b[A-Z]:\\\w{1,30}|\bon win32|\bwin-64\b|\b(?:python|pip)\.exe|\\Scripts\\|MINGW64",
        "windows",
        True,
    ),
    (
        "linux|ubuntu",
        r"\bon linux\b|\blinux-(?:64|aarch64)\b|-linux-gnu|\bLinux-\d|[Ii]mage: ubuntu|^Linux\b",
        "linux",
        True,
    ),
    (
        "/users/|darwin|dylib|osx|homebrew|/library/|metal|macos",
        r"/Users/|(?<!['\"])darwin|\.dylib|\bosx-|macosx-|/opt/homebrew|/Library/|Metal device"
        r"|macOS.\d",
        "macos",
        True,
    ),
    (  # Linux's folders and prompt, and the services that build on it
        "/|@|core dumped|heroku|ubuntu|debian|push rejected|colab|streamlit",
        r"/home/\w|/root/|dist-packages|\broot@\w|core dumped|\w@[\w.-]{1,60}:[~/]\S{0,80}[$#]"
        r"|(?<![\w.~])/(?:content|kaggle|app|mnt|mount|workspaces?|builds|vercel|var/task)/"
        r"|/opt/(?:hostedtoolcache|render|conda|buildhome)|Push rejected"
        r"|(?i:\b(?:heroku|ubuntu|debian|colab|streamlit cloud)\b)",
        "linux",
        False,
    ),
    ("mac|zsh|% ", r"(?i)@\S{0,30}mac|macbook|imac|zsh:|\s%\s(?:pip|python|uv)", "macos", False),
)
_ARCH: tuple[_Rule, ...] = (
    ("64", rf"(?:{_OWN}|{_CHOSEN}-)[\w.]{{1,60}}?_(arm64|aarch64|x86_64|amd64)", "", True),
    ("need", r"need ['(]?(arm64|x86_64)", "", True),
    ("translated", r"X86-64 \(Translated\)|proc_translated: 1", "x86_64", True),
    (
        "-64",
        r"(?:/|[Pp]latform : |subdir : |for (?:platform )?'?)(?:osx|linux)-64\b",
        "x86_64",
        True,
    ),
    ("64", r"(?:/|[Pp]latform : |subdir : )(?:osx|linux)-(arm64|aarch64)", "", True),
    ("macos", rf"{_MAC}-(?:[\d.]{{2,8}}-)?(arm64|aarch64|x86_64)", "", True),
    ("machine", r"platform\.machine\(\)[)\"']{0,4} '?(arm64|x86_64)", "", True),
    ("64", r"cpython-[\d.]{3,8}-macos-(aarch64|x86_64)", "", False),
    ("linux/", r"linux/(arm64|amd64)", "", False),
    ("mach-o", r"Mach-O 64-bit executable (arm64|x86_64)$(?! \S+ \(for)", "", False),
    ("darwin", r"x86_64-apple-darwin", "x86_64", False),
    ("/usr/local/", r"/usr/local/(?:Cellar|Caskroom|opt)/", "x86_64", False),
    ("64|i386", r"^'?(?:x86_64|i386)'?$", "x86_64", False),
    ("homebrew", r"/opt/homebrew/(?:bin|lib|opt|Cellar)/python", "arm64", False),
)
_HARDWARE: tuple[_Rule, ...] = (
    (
        "apple|arm64|translated|qemu|rosetta|homebrew",
        r"Apple M\d|VirtualApple|RELEASE_ARM64|optional\.arm64: 1|proc_translated: 1|^arm64$"
        r"|\(Translated\)|qemu: uncaught|rosetta error|/opt/homebrew|host platform \(linux/arm64",
        "arm64",
        True,
    ),
    ("intel|radeon", r"Intel\(R\) (?:Core|Xeon)|Intel Core i\d|AMD Radeon", "x86_64", True),
    (
        "m1|m2|m3|m4|m5|silicon",
        r"(?i)\bM[1-5](?:\s(?:mac|pro|max|ultra|air|chip))|mac[\w\s-]{0,12}\bM[1-5]\b"
        r"|apple silicon",
        "arm64",
        False,
    ),
)
_PYTHON: tuple[_Rule, ...] = (
    ("cpython", r"You(?:'re using| require) CPython (\d\.\d+)", "", True),
    ("tag", r"Python \w{1,20}? tag \(e\.g\., `?(cp\d{2,3})", "", True),
    ("different", r"different Python: (\d\.\d+)", "", True),
    ("version", r"(?:current|requested) Python version \((?:>=|==)?(\d\.\d+)", "", True),
    ("python", r"not be (?:satisfied|installable) for Python (?:>=|==)?(\d\.\d+)", "", True),
    (".whl", rf"{_CHOSEN}-(cp\d{{2,3}})-cp\d+", "", True),
    ("tags", r"[Cc]ompatible tags: \d+ (cp\d{2,3})", "", True),
    ("python", r"(?:Using C?Python|\(python|^Python|python:) (\d\.\d+)", "", False),
    ("-py", r"-py(\d\.\d+)\b", "", False),
    ("python", r"(?i)python(?:[@/=]|\.framework/Versions/)?(\d\.\d+)", "", False),
    ("python", r"\bPython (\d\.\d+)", "", False),
    ("python3", r"\\Python(3\d{1,2})\\", "", False),
)
_MACOS: tuple[_Rule, ...] = (
    ("macosx", rf"{_OWN}macosx_(\d\d_\d+)", "", True),
    ("10.16", r"(?:macOS-|\('|__osx=|OSX/|^|Version: )(10\.16)\b", "", True),
    (
        "macos|version|osx",
        r"(?:macOS[-\s]|ProductVersion: |__osx=)(\d\d\.\d+)(?!\.\d\))",
        "",
        False,
    ),
)
_PIP: tuple[_Rule, ...] = (
    (
        "pip",
        r"(?:using pip version|\bpip(?= [\d.]+ from)|pip (?:is )?available:|\bpip in \S+ \("
        # A package list, or an upgrade of pip itself.
        r"|^(?:[-+] )?pip(?:==?|\s)|Name: pip Version:|Successfully installed pip-)"
        r" (\d{1,2}\.\d+(?:\.\d)?)",
        "",
        True,
    ),
    ("versions", r"\(from versions: \)", "19.0", False),  # 19.1 began to print "none"
)
_INSTALLERS: tuple[_Rule, ...] = (
    ("poetry", r"(?i)poetry", "poetry", False),
    ("pdm", r"\bpdm\b", "pdm", False),
    ("pipenv", r"pipenv", "pipenv", False),
    ("uv ", r"\buv\s(?:add|sync|run|lock|tree)", "uv", False),
    (
        "uv pip|no solution|failed to fetch",
        r"\buv\spip|No solution found|Failed to fetch: `",
        "uv pip",
        False,
    ),
    ("conda|mamba", r"Conda\w{1,20}Error|(?:conda|mamba) (?:install|create|env)", "conda", False),
)
_RELEASE = r"(\d\.\d\d?\.\d(?:rc\d)?)"
_PROJECT = r"(tensorflow(?:[-_]m[a-z]{4})?)"
# A line of an installer's report or of a package list, and the releases on it.
_LISTED = (
    r"(?:^(?:[^\w\s]{1,2} )?(?:(?:Install(?:ing|ed)?|Downloading|Using cached) )?(?=tensorflow)"
    r"|Successfully installed)"
    r"([^\n]{1,3000})"
)
_PAIR = (
    rf"(?:^|\s){_PROJECT}(?:==|-|\s[(v]?|\s=\s\"=*){_RELEASE}"
    r"(?=[\s)\"]|\.dist-info|-cp\d|$)(?! (?:requires|depends|has))"
)
# pip show, "already satisfied", and Poetry's updates.
_SHOWN = (
    rf"(?:Name:|name :|satisfied:|Updating|Downgrading) {_PROJECT}(?![\w-])"
    rf"(?: [Vv]ersion : |[^\n]{{0,300}}?(?:packages \((?:from [^\n]{{0,200}}?\) \()?|-> ))"
    + _RELEASE
)


@dataclass(frozen=True)
class Fact(Generic[T]):
    value: T
    source: str  # the words that gave it away
    certain: bool = True


@dataclass(frozen=True)
class LogFacts:
    os: Fact[str] | None = None
    arch: Fact[Arch] | None = None
    hardware: Fact[Arch] | None = None
    python: Fact[Minor] | None = None
    macos: Fact[Minor] | None = None  # as the process saw it
    pip: Fact[Version] | None = None
    macos_floor: Minor = (10, 0)  # of the wheels that it accepted
    installer: str = "pip"
    conda: bool = False  # the Python is conda's
    own_index: bool = False
    versions: dict[str, Version] = field(default_factory=dict)  # of TensorFlow's distributions


def read_facts(log: LogText) -> LogFacts:
    def read(rules: tuple[_Rule, ...], parse: Callable[[str], T]) -> Fact[T] | None:
        for cue, pattern, value, certain in rules:
            for match in reversed(log.matches(cue, pattern)):
                with suppress(ValueError):
                    return Fact(parse(value or match[1]), shorten(match[0][-100:]), certain)
        return None

    floors = log.matches("macosx", rf"{_CHOSEN}-macosx_(\d\d)_(\d\d?)_\w{{1,12}}\.whl")
    installer = read(_INSTALLERS, str)
    return LogFacts(
        os=read(_OS, str),
        arch=read(_ARCH, parse_arch),
        hardware=read(_HARDWARE, parse_arch),
        python=read(_PYTHON, parse_python),
        macos=read(_MACOS, lambda text: parse_macos(text.replace("_", "."))),
        pip=read(_PIP, Version),
        macos_floor=max(((int(m[1]), int(m[2])) for m in floors), default=(10, 0)),
        installer=installer.value if installer else "pip",
        conda=log.mentions("conda", "(base)", "apple-darwin13"),
        own_index=log.mentions("Looking in indexes"),
        versions=_versions(log),
    )


def _versions(log: LogText) -> dict[str, Version]:
    """The releases that the log shows being installed, or lists as installed."""
    pairs = [match.groups() for match in log.matches("tensorflow", _SHOWN)]
    for line in log.matches("tensorflow", _LISTED):
        pairs += re.findall(_PAIR, line[1])
    return {canonicalize_name(name): Version(version) for name, version in pairs}
