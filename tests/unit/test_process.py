import fcntl
import os
import pty
import sys
from pathlib import Path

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


def killed_beside(script):
    """Die beside a child that outlasts the kill. Returns the mark, once the lock is free."""
    mark = Path("mark")
    mark.touch()
    if (parent := os.fork()) == 0:
        try:
            lock = os.open(mark, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_EX)
            code = f"import os, time; os.setsid(); print(flush=True); {script}"
            with (
                process.stamp_if_killed(mark, lock),
                process.spawn([sys.executable, "-c", code]) as child,
            ):
                child.stdout.readline()
                os._exit(9)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(parent, 0)[1]) == 9
    with mark.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    return mark


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_is_stamped_after_the_last_write_of_a_child_that_is_slow_to_die():
    mark = killed_beside("time.sleep(0.1); open('last', 'w'); os._exit(0)")
    assert mark.read_text() == "killed\n"
    assert Path("last").stat().st_ctime <= mark.stat().st_mtime


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_daemon_that_a_child_left_does_not_keep_the_lock():
    mark = killed_beside("[time.sleep(0.05) for _ in range(1200) if os.path.exists('mark')]")
    assert mark.read_text() == ""
    mark.unlink()


def test_a_missing_failing_or_stalled_program_has_no_output():
    assert process.output(["echo", "hello"]) == "hello"
    assert process.output(["/no/such/program"]) is None
    assert process.output(["sh", "-c", "echo hello; exit 1"]) is None
    assert process.output(["sleep", "30"], timeout=0.1) is None
