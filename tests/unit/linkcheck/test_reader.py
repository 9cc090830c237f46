"""The reader gives back what was written, and turns any damage into a finding."""

import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.macho import (
    FRAMEWORK,
    PLUGIN,
    macho,
    plugin_files,
    tensorflow_files,
    trie,
    universal,
    write_files,
)
from tfmacenv.linkcheck.check import check_links
from tfmacenv.linkcheck.dyld import TENSORFLOW
from tfmacenv.linkcheck.macho import read_image
from tfmacenv.linkcheck.symbols import MalformedError, find_export

NAMES = st.text("_ab", min_size=1, max_size=5)
STYLES = [1, 2, 3, "bind", "lazy"]
PLUGINS = [plugin_files(style=style)[PLUGIN] for style in STYLES]
PLUGINS.append(universal(arm64=PLUGINS[0]))
REUSED_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@given(st.sets(NAMES, max_size=20), NAMES)
def test_a_trie_holds_exactly_its_names(names, other):
    data = trie(dict.fromkeys(names))
    assert {name for name in names | {other} if find_export(data, name)} == names


@given(st.dictionaries(NAMES, st.integers(-3, 2)), st.sampled_from(STYLES))
def test_imports_are_read_back(imports, style):
    data = macho(libraries=["a", "b"], imports=imports.items(), style=style)
    image = read_image(io.BytesIO(data), len(data), "arm64", imports=True)
    assert [(item.name, item.ordinal) for item in image.imports] == list(imports.items())


@pytest.mark.parametrize("data", [*PLUGINS, tensorflow_files()[TENSORFLOW]], ids=range(7))
def test_every_truncation_is_noticed(data):
    for size in range(len(data)):
        with pytest.raises(MalformedError, match="truncated"):
            read_image(io.BytesIO(data[:size]), size, "arm64", imports=True)


def test_a_trie_that_loops_is_refused():
    with pytest.raises(MalformedError, match="loop"):
        find_export(b"\0\x01a\0\x05" + b"\0\x01\0\x05", "a")


@settings(REUSED_FOLDER, max_examples=300)
@given(
    st.sampled_from(PLUGINS),
    st.sampled_from([PLUGIN, TENSORFLOW, FRAMEWORK]),
    st.lists(st.tuples(st.integers(0, 600), st.binary(min_size=1, max_size=4)), max_size=6),
)
def test_any_corruption_gives_a_verdict(tmp_path, plugin, victim, edits):
    files = {**tensorflow_files(), PLUGIN: plugin}
    data = bytearray(files[victim])
    for at, new in edits:
        data[at % len(data) : at % len(data) + len(new)] = new
    result, findings = check_links(write_files(tmp_path, {**files, victim: data}))
    assert result.status == ("fail" if findings else "pass")
    assert edits or not findings


@REUSED_FOLDER
@given(st.sampled_from([b"", PLUGINS[0][:8], PLUGINS[-1][:8]]), st.binary(max_size=200))
def test_noise_is_a_finding(tmp_path, start, noise):
    _, [finding] = check_links(write_files(tmp_path, {**tensorflow_files(), PLUGIN: start + noise}))
    assert finding.id in ("damaged-binary", "wrong-architecture-binary")
    assert PLUGIN in finding.summary
