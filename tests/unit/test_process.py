import os
import pty
import sys

import pytest

from tfmacenv import process


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_asks_on_the_terminal_fails_and_does_not_hang():
    child, terminal = pty.fork()
    if child == 0:
        code = 2
        try:
            with process.spawn([sys.executable, "-c", "open('/dev/tty').read()"]) as asking:
                code = abs(asking.wait(20))
        finally:
            os._exit(code)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    os.close(terminal)


def test_a_missing_failing_or_stalled_program_has_no_output():
    assert process.output(["echo", "hello"]) == "hello"
    assert process.output(["/no/such/program"]) is None
    assert process.output(["sh", "-c", "echo hello; exit 1"]) is None
    assert process.output(["sleep", "30"], timeout=0.1) is None
