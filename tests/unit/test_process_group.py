"""A browser that the tests or the benchmark start does not outlive them."""

import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

# The group's processes ignore SIGTERM. They inherit stdout, which reaches EOF once all have exited.
PROGRAM = """
import sys
from harness.browsers import run_process_group

with run_process_group(["sh", "-c", "trap '' TERM; sleep 60 & echo started; sleep 60"], stdout=None):
    sys.stdout.write("started\\n")
    sys.stdout.flush()
    sys.stdin.read()
"""


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_process_group_is_killed_with_its_parent(signal_number):
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM],
        cwd=Path(__file__).parents[1] / "browser",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as parent:
        # One line comes from the group, and one from its parent.
        assert [parent.stdout.readline() for _ in range(2)] == [b"started\n"] * 2
        parent.send_signal(signal_number)
        assert select.select([parent.stdout], [], [], 30)[0]
        assert parent.stdout.read() == b""
