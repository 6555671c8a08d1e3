"""The proxy for an object that lives in a dedicated worker."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any, Self, Unpack, override

from offmain._jobs.actor import create_actor_engine, get_default_actor_options, merge_actor_options
from offmain._jobs.call import submit_call
from offmain._jobs.options import Options, TaskOptions
from offmain._protocol import messages
from offmain._runtime.engine import Engine
from offmain._runtime.page_calls import is_serving_page_call
from offmain._scheduler import outcomes

from .closing import close_engine
from .finalizers import register_finalizer
from .future import Future, create_future


class _ReentrantFuture[T](Future[T]):
    """A call that a callback makes to the actor that is waiting for that callback."""

    @override
    def __await__(self) -> Generator[Any, None, T]:
        if not self.done() and is_serving_page_call(self._engine):
            self.cancel()
            raise RuntimeError(
                f"A callback cannot await {self._task.profile.name}() on the actor that called it, because "
                "an actor runs one call at a time. Pass the data to the callback, or do not await the call."
            )
        return super().__await__()


class Actor:
    """Each method call returns a `Future`, and the calls run in the order in which they were made."""

    __module__ = "offmain"

    def __init__(self, engine: Engine, cls: Callable[..., object], options: Options, parent: object) -> None:
        self._engine = engine
        self._cls = cls
        self._options = options
        self._parent = parent  # An actor, like its pool, closes when it is garbage-collected.

    def options(self, **options: Unpack[TaskOptions]) -> Actor:
        """Return a proxy for the same actor, with `options` applied to its calls."""
        return Actor(self._engine, self._cls, merge_actor_options(self._options, options), self)

    async def close(self, *, kill: bool = False) -> None:
        """Terminate the worker after the submitted calls have finished, or with `kill` at once."""
        await close_engine(self._engine, outcomes.ACTOR_CLOSED, outcomes.ACTOR_KILLED, cancel=kill)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        await self.close(kill=error is not None)

    def __copy__(self) -> Actor:
        """The copy is a proxy for the same actor, and keeps it alive."""
        return self.options()

    def __getattr__(self, name: str) -> Callable[..., Future[Any]]:
        if name.startswith("__") or "_cls" not in vars(self):
            raise AttributeError(name)
        if isinstance(self._cls, type) and not callable(getattr(self._cls, name, None)):
            raise AttributeError(f"{self!r} has no method {name!r}. The page can reach only methods.")
        return partial(self._submit, messages.CALL_METHOD, name)

    def __repr__(self) -> str:
        return f"<offmain.Actor of {getattr(self._cls, '__qualname__', self._cls)}>"

    def _submit(self, request_type: int, target: object, /, *args: Any, **kwargs: Any) -> Future[Any]:
        future_type = _ReentrantFuture if is_serving_page_call(self._engine) else Future
        future = create_future(future_type, self._engine, self._options, target, request_type)
        submit_call(self._engine, future._task, future, self._options, target, args, kwargs)
        return future


async def create_actor(
    pool: object,
    pool_engine: Engine,
    pool_options: Options,
    cls: Callable[..., object],
    args: Any,
    kwargs: Any,
) -> Actor:
    engine = create_actor_engine(pool_engine)
    actor = Actor(engine, cls, get_default_actor_options(pool_options), pool)
    try:
        await actor._submit(messages.CREATE_ACTOR, cls, *args, **kwargs)
    except BaseException:
        engine.close(outcomes.ACTOR_CLOSED, cancel_with=outcomes.ACTOR_KILLED)
        raise
    register_finalizer(actor, engine.close, outcomes.ACTOR_CLOSED)
    return actor
