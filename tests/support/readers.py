"""Writing dependency files, and reading them as -r does."""

from pathlib import Path
from textwrap import dedent

import pytest

from tfmacenv.errors import InputError
from tfmacenv.project.user_requirements import read_requirements
from tfmacenv.resolver.requirements import applying
from tfmacenv.target import Target

COMMIT = "0123456789abcdef0123456789abcdef01234567"


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text), "utf-8")
    return path


def read(name, text=None, **parts):
    return read_requirements([], [Path(name) if text is None else write(name, text)], **parts)


def refusal(name, text=None, **parts):
    with pytest.raises(InputError) as caught:
        read(name, text, **parts)
    return " ".join([str(caught.value), *caught.value.cause.evidence, *caught.value.cause.advice])


def on(requirements, platform="macos-arm64", minor=11):
    """The lines that apply on a target, sorted."""
    return sorted({str(line) for line in applying(requirements, Target.of(platform, (3, minor)))})


def said(found, id):
    """All the text of the notes with this id."""
    notes = (note for note in found.notes if note.id == id)
    return " ".join(text for n in notes for text in (n.summary, *n.evidence, *n.advice))
