"""The user's command, run so that it cannot tell that it is watched."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tfmacenv import process
from tfmacenv.errors import InputError

_RELAYED = (
    *(signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
)
# Ctrl-C goes to the whole process group and `kill PID` to us alone, and macOS does not tell a
# handler which it was. This idle member of the group does: it dies of the first kind.
_SENTINEL = ("/bin/sh", "-c", "ulimit -c 0; exec /bin/cat")


class _Relay:
    """Passes on each signal that the job did not get by itself, so that it gets each once."""

    def __init__(self) -> None:
        self.job: process.Child | None = None
        self.early: list[int] = []
        self.sentinel = self._new_sentinel()

    def __call__(self, number: int, frame: object = None) -> None:
        if self.job is None:
            self.early.append(number)
            return
        with suppress(process.TimeoutExpired):
            self.sentinel.wait(0.1)
        to_group = self.sentinel.returncode is not None
        if to_group:
            self.close()
            self.sentinel = self._new_sentinel()
        with suppress(OSError):
            if not to_group or os.getpgid(self.job.pid) != os.getpgrp():
                self.job.send_signal(number)

    def close(self) -> None:
        assert self.sentinel.stdin
        self.sentinel.stdin.close()
        self.sentinel.wait()

    @staticmethod
    def _new_sentinel() -> process.Child:
        return process.attach(_SENTINEL, stdin=process.PIPE, stdout=process.DEVNULL)


@contextmanager
def run_job(argv: Sequence[str]) -> Iterator[process.Child]:
    """The block ends only when the job has, whatever goes wrong in it."""
    relay = _Relay()
    # What our own parent ignores, as nohup does, stays ignored for the job.
    handled = [number for number in _RELAYED if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, relay) for number in handled}
    try:
        job = relay.job = _start(argv)
        try:
            for number in relay.early:
                job.send_signal(number)
            yield job
        finally:
            job.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        relay.close()


def _start(argv: Sequence[str]) -> process.Child:
    try:
        return process.attach(argv)
    except OSError as cause:
        missing = isinstance(cause, FileNotFoundError)
        error = InputError(
            f"Cannot run {argv[0]}: {'command not found' if missing else cause.strerror}.",
            id="command-not-run",
            advice=["Name the interpreter too: tfmacenv watch -- python train.py"]
            if argv[0].endswith(".py")
            else [],
        )
        error.exit_code = 127 if missing else 126
        raise error from cause
