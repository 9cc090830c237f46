"""The signature file is sound, and the docs follow it."""

import re
import runpy

import pytest

from tfmacenv.diagnose.log import LogText
from tfmacenv.diagnose.reading import CHUNK, excerpt
from tfmacenv.diagnose.signatures import load_signatures, parse_signatures
from tfmacenv.errors import InputError
from tfmacenv.matrix.load import load_matrix

CAUSE = {"kind": "Run", "summary": "S.", "about": "A."}


def test_patterns_compile_and_profiles_exist():
    known = load_signatures()
    for signature in known.signatures:
        re.compile(signature.pattern)
        assert bool(re.compile(signature.detail).groups) == ("{}" in signature.summary)
    for cause in known.causes.values():
        assert all(map(load_matrix().profile, cause.create))


def test_every_phrase_survives_the_cutting_of_a_long_log():
    phrases = [phrase for signature in load_signatures().signatures for phrase in signature.any]
    phrases = [max(phrase.split("*"), key=len) for phrase in phrases]
    noise = "." * CHUNK
    middle = "".join(f"\n{'.' * 9000}\n{phrase}\n" for phrase in phrases)
    text = noise + middle + noise
    log = LogText(excerpt((text[i : i + CHUNK] for i in range(0, len(text), CHUNK)), phrases))
    assert [phrase for phrase in phrases if not log.find([phrase])] == []


@pytest.mark.parametrize(
    ("signature", "key"),
    [
        ({"cause": "other", "any": "x"}, "signature[0].cause"),
        ({"cause": "slow"}, "signature[0].any"),
        ({"cause": "slow", "any": "x", "needs": "windows"}, "signature[0].needs"),
        ({"cause": "slow", "any": "x", "unles": "y"}, "signature[0].unles"),
    ],
)
def test_a_bad_signature_is_named(signature, key):
    with pytest.raises(InputError, match=re.escape(key)):
        parse_signatures({"cause": {"slow": CAUSE}, "signature": [signature]})


def test_the_troubleshooting_page_is_current(pytestconfig):
    script = runpy.run_path(str(pytestconfig.rootpath / "scripts" / "docs_causes.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert script["updated"](page) == page, "run scripts/docs_causes.py"
    assert re.findall(r"(?m)^### `(.*)`", page) == list(load_signatures().causes)
