"""Runs the user's command with its input, output and signals passed through."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tfmacenv import process
from tfmacenv.errors import InputError

_RELAYED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")
# Ctrl-C goes to the whole process group and `kill PID` to us alone, and macOS does not tell a
# handler which it was. So we keep this idle process in the group: only the first kind kills it.
_SENTINEL = ("/bin/sh", "-c", "ulimit -c 0; exec /bin/cat")
_NAME_PYTHON = "Name the interpreter too: tfmacenv watch -- python train.py"


class _Relay:
    """A signal handler that forwards a signal unless the job has already received it."""

    def __init__(self) -> None:
        self.job: process.Child | None = None
        self.early: list[int] = []  # signals that arrived before the job started
        self.sentinel = _start_sentinel()

    def __call__(self, number: int, frame: object = None) -> None:
        if self.job is None:
            self.early.append(number)
            return
        with suppress(process.TimeoutExpired):
            self.sentinel.wait(0.1)
        to_group = self.sentinel.returncode is not None
        if to_group:
            self.close()
            self.sentinel = _start_sentinel()
        with suppress(OSError):
            if not to_group or os.getpgid(self.job.pid) != os.getpgrp():
                self.job.send_signal(number)

    def close(self) -> None:
        assert self.sentinel.stdin
        self.sentinel.stdin.close()
        self.sentinel.wait()


def _start_sentinel() -> process.Child:
    return process.attach(_SENTINEL, stdin=process.PIPE, stdout=process.DEVNULL)


@contextmanager
def run_job(argv: Sequence[str]) -> Iterator[process.Child]:
    """Start the command. Leaving the block always waits for it to end."""
    relay = _Relay()
    # A signal that our parent ignores, as nohup does, stays ignored for the job.
    numbers = [signal.Signals[name] for name in _RELAYED]
    handled = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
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
        summary = f"Cannot run {argv[0]}: {'command not found' if missing else cause.strerror}."
        advice = [_NAME_PYTHON] if argv[0].endswith(".py") else []
        error = InputError(summary, id="command-not-run", advice=advice)
        error.exit_code = 127 if missing else 126
        raise error from cause
