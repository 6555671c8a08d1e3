"""The task options: their names, validation and merging."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypedDict

from offmain._defaults import KILL_AFTER
from offmain._error_message import ApiName, ErrorMessage
from offmain._runtime.abort_signals import AbortSignal, is_abort_signal
from offmain._scheduler import PRIORITIES, Lane, Policy, Priority, WhenHidden
from offmain._validation import (
    validate_callable,
    validate_choice,
    validate_count,
    validate_key,
    validate_limit,
    validate_option_names,
    validate_optional,
    validate_priority,
)

_WHEN_HIDDEN_CHOICES: tuple[WhenHidden | None, ...] = ("run", "pause", "cancel", None)


class Progress(NamedTuple):
    """The arguments of a task's latest call to `offmain.progress`."""

    done: float
    total: float | None = None
    message: str | None = None


class TaskOptions(TypedDict, total=False):
    """The options that `Pool`, `options` and `lane` take. Times are in seconds."""

    priority: Priority
    timeout: float | None
    run_timeout: float | None
    supersedes: Hashable
    dedupe: Hashable
    signal: AbortSignal | None
    interrupt: bool | Literal["auto"]
    kill_after: float | None
    retries: int
    when_hidden: WhenHidden | None
    on_progress: Callable[[Progress], object] | None
    on_output: Callable[[Literal["stdout", "stderr"], str], object] | None
    on_input: Callable[[str], str | Awaitable[str | None] | None] | None
    saved_state: object


def parse_priority(priority: object) -> int:
    return PRIORITIES.index(validate_priority(priority))


@dataclass(frozen=True, slots=True)
class Options:
    """Validated `TaskOptions`."""

    values: Mapping[str, Any]
    """The options as the user passed them."""
    policy: Policy
    dedupe: Hashable
    signal: AbortSignal | None
    interrupt: bool | None
    """`None` is "auto"."""
    on_progress: Callable[[Progress], object] | None
    on_output: Callable[[str, str], object] | None
    on_input: Callable[[str], object] | None
    needs_encoding: bool
    """It has `dedupe` or `saved_state`, which are encoded for each task."""

    @classmethod
    def parse(cls, values: Mapping[str, Any], lane: Lane | None = None) -> Self:
        validate_option_names(values, TaskOptions.__optional_keys__)
        get = values.get
        policy = Policy(
            priority_level=parse_priority(get("priority", "normal")),
            timeout=validate_limit("timeout", get("timeout")),
            run_timeout=validate_limit("run_timeout", get("run_timeout")),
            supersedes=validate_key("supersedes", get("supersedes")),
            kill_after=validate_limit("kill_after", get("kill_after", KILL_AFTER)),
            retries=validate_count("retries", get("retries", 0), minimum=0),
            when_hidden=validate_choice("when_hidden", get("when_hidden"), _WHEN_HIDDEN_CHOICES),
            lane=lane,
        )
        interrupt = validate_choice("interrupt", get("interrupt", "auto"), ("auto", True, False))
        dedupe = None if get("dedupe") is False else validate_key("dedupe", get("dedupe"))
        return cls(
            values=values,
            policy=policy,
            dedupe=dedupe,
            signal=validate_optional(_validate_signal, "signal", get("signal")),
            interrupt=interrupt if isinstance(interrupt, bool) else None,
            on_progress=validate_optional(validate_callable, "on_progress", get("on_progress")),
            on_output=validate_optional(validate_callable, "on_output", get("on_output")),
            on_input=validate_optional(validate_callable, "on_input", get("on_input")),
            needs_encoding=dedupe is not None or "saved_state" in values,
        )

    def merge(self, overrides: Mapping[str, Any]) -> Self:
        return self.parse({**self.values, **overrides}, self.policy.lane)

    def forbid_dedupe(self, method_name: str) -> None:
        if self.dedupe is not None:
            raise create_inapplicable_error("dedupe", method_name)


def create_inapplicable_error(option: str, method_name: str) -> ValueError:
    remedy = ApiName(f"options({option}=None)")
    return ValueError(ErrorMessage(t"{ApiName(option)} does not apply to {method_name}(): use {remedy}."))


def _validate_signal(name: str, value: object) -> AbortSignal:
    if not is_abort_signal(value):
        raise TypeError(f"{name} must be a JavaScript AbortSignal, such as controller.signal, not {value!r}.")
    return value
