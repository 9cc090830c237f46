import os
import pty
import signal
import sys
import time

import pytest

from tfmacenv import process


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_asks_on_the_terminal_fails_and_does_not_hang():
    start = time.monotonic()
    child, terminal = pty.fork()
    if child == 0:
        done = process.run([sys.executable, "-c", "open('/dev/tty').read()"], timeout=20)
        os._exit(2 if time.monotonic() - start >= 20 else abs(done.code))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    os.close(terminal)


def test_a_missing_or_stalled_program_is_a_result():
    assert process.run(["/no/such/program"], timeout=5).code == 127
    assert process.run(["sleep", "30"], timeout=0.1).code == -signal.SIGKILL
