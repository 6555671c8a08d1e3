"""The engine and the task options of an actor: an object that lives in a dedicated worker."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from offmain._runtime.engine import Engine

from .options import Options


def create_actor_engine(pool_engine: Engine, *, is_restartable: bool = False) -> Engine:
    """Return a new engine with one worker. An actor's first task must be a CREATE_ACTOR request."""
    if (rejection := pool_engine.scheduler.rejection) is not None:
        raise rejection.create_error()
    limits = replace(
        pool_engine.scheduler.limits,
        workers=1,
        reserved=0,
        max_worker_memory=None,
        max_worker_tasks=None,
        actor=True,
    )
    engine = Engine(
        replace(limits, is_restartable=is_restartable), replace(pool_engine.config, concurrency=1)
    )
    engine.metric_observers = pool_engine.metric_observers
    pool_engine.actor_engines.add(engine)
    return engine


def get_default_actor_options(pool_options: Options) -> Options:
    """With the pool's keys, each method call would supersede or subscribe to the previous one."""
    return merge_actor_options(pool_options, {"supersedes": None, "dedupe": None})


def merge_actor_options(options: Options, overrides: Mapping[str, Any]) -> Options:
    """A cancellation never kills an actor's worker, and interrupts a method only with `interrupt=True`."""
    options = options.merge(overrides)
    return options.merge({"kill_after": None, "interrupt": bool(options.interrupt)})
