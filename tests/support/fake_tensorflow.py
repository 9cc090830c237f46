"""A bare venv whose `tensorflow` is a few lines of Python, for tests of what surrounds it."""

import venv

from tests.support.standin_gpu import site_packages

# Has the calls that the import probe and a guard make, and keeps the options that it is given.
MINIMAL = """
import sys
from types import SimpleNamespace as Space
__version__ = "2.18.1"
sys.modules["numpy"] = Space(__version__="2.0.2")
options = {}
class Model: pass
keras = Space(Model=Model)
config = Space(optimizer=Space(set_experimental_options=options.update))
"""


def fake_venv(path, source=MINIMAL):
    venv.create(path, symlinks=True)
    if source is not None:
        (site_packages(path) / "tensorflow").mkdir()
        (site_packages(path) / "tensorflow/__init__.py").write_text(source)
    return path
