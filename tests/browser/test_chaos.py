"""Seeded random cancellations and crashes. OFFMAIN_CHAOS_TASKS=10000 selects a long run."""

import os
from pathlib import Path

from harness.in_page_session import InPageSession, InPageTest

TASK_COUNT = int(os.environ.get("OFFMAIN_CHAOS_TASKS", "400"))
SEED = int(os.environ.get("OFFMAIN_CHAOS_SEED", "1"))
SOURCE = f"""
from chaos import run_chaos

async def run_test():
    await run_chaos({SEED}, {TASK_COUNT})
"""


def test_every_task_completes_once_with_the_expected_outcome(
    in_page_session: InPageSession, tmp_path: Path
) -> None:
    (file := tmp_path / "run_test.py").write_text(SOURCE)
    in_page_session.run(InPageTest(file, "run_test", None, 60 + TASK_COUNT / 10), None)
    print(*in_page_session.page.output)


def test_state_files_and_output_stay_consistent(in_page_session: InPageSession, tmp_path: Path) -> None:
    source = (
        f"import state_chaos\nasync def run_test(): await state_chaos.run_chaos({SEED}, {TASK_COUNT // 2})"
    )
    (file := tmp_path / "run_state_test.py").write_text(source)
    in_page_session.run(InPageTest(file, "run_test", None, 60 + TASK_COUNT / 10), None)
    print(*in_page_session.page.output)
