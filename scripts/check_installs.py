"""Install tfmacenv outside the checkout in three ways, and run the main job from each."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tfmacenv.host.pythons import find_pythons

ROOT = Path(__file__).resolve().parents[1]


def run(*argv: object, cwd: Path) -> str:
    done = subprocess.run([str(word) for word in argv], cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"FAILED: {argv}\n{done.stdout}{done.stderr}")
    return done.stdout


def main() -> None:
    usable = [python for python in find_pythons() if python.minor >= (3, 9) and python.standard]
    with TemporaryDirectory() as name:
        dist = Path(name)
        run(sys.executable, "-m", "build", "--outdir", dist, ROOT, cwd=dist)
        sources = {
            "wheel": next(dist.glob("*.whl")),
            "sdist": next(dist.glob("*.tar.gz")),
            "git": f"git+{ROOT.as_uri()}",
        }
        for python in (usable[-1], usable[0]):
            for kind, source in sources.items():
                with TemporaryDirectory() as folder:
                    work = Path(folder)
                    run(python.path, "-m", "venv", "tool", cwd=work)
                    run(work / "tool/bin/pip", "install", source, cwd=work)
                    tool = work / "tool/bin/tfmacenv"
                    assert run(tool, "--version", cwd=work).startswith("tfmacenv ")
                    assert "is ready" in run(tool, "create", "--leak-seconds", "3", cwd=work)
                print(f"{kind} on Python {python.release}: passed", flush=True)


if __name__ == "__main__":
    main()
