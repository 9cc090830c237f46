"""Running tfmacenv as a user does, or in this process for speed."""

import contextlib
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass

from tests.support.ids import CHECKS, FINDINGS
from tfmacenv.cli import main

COMMAND = (sys.executable, "-m", "tfmacenv")


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str

    def __post_init__(self):
        assert "Traceback" not in self.stderr, self.stderr
        assert "internal-error" not in self.stdout + self.stderr, self.stdout + self.stderr

    @property
    def text(self):
        """Everything printed, with wrapped lines joined."""
        return " ".join((self.stdout + self.stderr).split())

    @property
    def json(self):
        document = json.loads(self.stdout)
        assert {finding["id"] for finding in document["findings"]} <= FINDINGS, "not in ids.toml"
        assert {check["id"] for check in document["result"].get("checks", ())} <= CHECKS
        return document

    @property
    def result(self):
        return self.json["result"]

    @property
    def ids(self):
        return [finding["id"] for finding in self.json["findings"]]

    @property
    def checks(self):
        return {check["id"]: check["status"] for check in self.result["checks"]}

    def finding(self, id):
        assert id in self.ids, self.json["findings"]
        return self.json["findings"][self.ids.index(id)]


def invoke(*arguments):
    """In this process."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        code = main.run([str(word) for word in arguments])
    return Outcome(code, stdout.getvalue(), stderr.getvalue())


def tfmacenv(*arguments, env=None, input="", timeout=900, cwd=None):
    """In a process of its own. `env` is laid over ours."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        input=input,
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
    )
    return Outcome(done.returncode, done.stdout, done.stderr)
