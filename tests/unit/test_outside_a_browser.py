"""The behavior of offmain on CPython, as in a user's own unit tests."""

from math import nan

import pytest

import offmain


def test_creating_a_pool_outside_a_browser_raises():
    with pytest.raises(RuntimeError, match="needs a browser"):
        offmain.Pool()


def test_every_public_name_imports():
    assert all(getattr(offmain, name) is not None for name in offmain.__all__)


def test_task_api_is_a_no_op_outside_a_worker():
    def task():
        offmain.progress(1, 2, "halfway")
        offmain.checkpoint()
        offmain.save_state(3)
        with offmain.shield():
            return offmain.time_left(), offmain.saved_state("none")

    assert task() == (None, "none")


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        *[
            (name, value, ValueError)
            for name in ("workers", "max_queued", "max_queued_bytes", "concurrency")
            for value in (0, -1, nan)
        ],
        *[
            (name, value, ValueError)
            for name in (
                "timeout",
                "run_timeout",
                "kill_after",
                "boot_timeout",
                "idle_timeout",
                "retries",
                "reserved",
                "max_worker_memory",
            )
            for value in (-1, nan)
        ],
        ("workers", 1.5, TypeError),
        ("workers", True, TypeError),
        ("timeout", "1", TypeError),
        ("priority", "high", ValueError),
        ("when_hidden", "stop", ValueError),
        ("interrupt", 1, ValueError),
        ("supersedes", [], TypeError),
        ("dedupe", {}, TypeError),
        ("signal", object(), TypeError),
        ("on_progress", 1, TypeError),
        ("on_output", 1, TypeError),
        ("on_metric", 1, TypeError),
        ("initializer", "setup", TypeError),
        ("initargs", 3, TypeError),
        ("packages", "numpy", TypeError),
        ("index_url", 3, TypeError),
        ("worker_url", 3, TypeError),
    ],
)
def test_invalid_option_is_named_in_the_error(name, value, error):
    with pytest.raises(error, match=name):
        offmain.Pool(**{name: value})


def test_a_misspelt_option_gets_a_suggestion():
    with pytest.raises(TypeError, match=r"Unknown option 'timeot'\. Did you mean 'timeout'"):
        offmain.Pool(timeot=1)


def test_error_codes_are_unique_and_retryable_flags_are_correct():
    errors = {
        name: value
        for name in offmain.__all__
        if isinstance(value := getattr(offmain, name), type) and issubclass(value, offmain.Error)
    }
    assert {name for name, error in errors.items() if error.retryable} == {
        "QueueFull",
        "Dropped",
        "WorkerLost",
        "BootError",
    }
    assert {name for name, error in errors.items() if issubclass(error, offmain.Stopped)} == {
        "Stopped",
        "Superseded",
        "Dropped",
        "Aborted",
    }
    assert len({error.code for error in errors.values()}) == len(errors)
    assert issubclass(offmain.DeadlineExceeded, TimeoutError)
