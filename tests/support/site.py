"""Synthetic installed packages, laid out as an installer leaves them."""

from tests.support.macho import plugin_files, tensorflow_files, write_files


def install(site, name, version, files=None, requires=(), tag="py3-none-any", installer="uv"):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    files = {
        **(files or {}),
        f"{info}/METADATA": "\n".join(headers).encode(),
        f"{info}/WHEEL": f"Tag: {tag}\n".encode(),
        f"{info}/INSTALLER": installer.encode(),
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"]).encode()
    return write_files(site, files)


def install_pair(
    site, tensorflow="2.18.1", metal="1.2.0", arch="arm64", name="tensorflow", python="311", **more
):
    """`more` is for TensorFlow's `install`. A `plugin` in it replaces the plugin's files."""
    more.setdefault("tag", f"cp{python}-cp{python}-macosx_12_0_{arch}")
    plugin = more.pop("plugin", plugin_files(arch))
    if metal:
        install(site, "tensorflow-metal", metal, plugin, tag=more["tag"])
    return install(site, name, tensorflow, tensorflow_files(arch), **more)
