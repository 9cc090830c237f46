"""Builds the stand-in GPU of standin_gpu.c into a venv that has TensorFlow."""

import subprocess
from pathlib import Path


def site_packages(venv):
    return next(Path(venv).glob("lib/python*/site-packages"))


def install_standin(venv):
    """Compile it against that TensorFlow's headers, into the folder where plugins are found."""
    tensorflow = site_packages(venv) / "tensorflow"
    plugins = site_packages(venv) / "tensorflow-plugins"
    plugins.mkdir(exist_ok=True)
    source = Path(__file__).with_suffix(".c")
    command = ["cc", "-O2", "-shared", "-fPIC", source, "-o", plugins / "libstandin.so"]
    command += [f"-I{tensorflow}/include", f"-L{tensorflow}", "-l:libtensorflow_framework.so.2"]
    subprocess.run(command, check=True)
