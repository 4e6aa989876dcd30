"""Records the calls that a program makes of a library, by putting a wrapper in the place of each of its callables."""

from __future__ import annotations

import inspect
import signal
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial, wraps
from typing import Any

from opjury.calls.model import Call, Outcome, Trace
from opjury.worker.encoding import Encoder, Invocation
from opjury.worker.library import Library, describe_exception
from opjury.worker.reflection import Member
from opjury.worker.traced_code import prepare, run_each, run_file
from opjury.worker.wrappers import install_wrappers

# A process records at most this many calls of one API, since encoding a call costs more than making it.
_MAX_RECORDED = 16
# The methods whose calls are recorded for an instance of a traced class.
_USES = ("__call__", "log_prob", "sample", "update_state", "update")
# A program is stopped this far into its time limit, so that what it has called by then is not lost.
_SHARE_OF_LIMIT = 0.7
SPOILT = "the program left the library unusable"


class _OutOfTime(KeyboardInterrupt):
    """The one exception that neither programs nor test runners swallow."""


def _interrupt(*_: object) -> None:
    raise _OutOfTime


class Tracer:
    """Runs programs, and records their calls. A child installs the wrappers at its first program and never removes
    them, so that child must run no other kind of task."""

    def __init__(self, library: Library) -> None:
        self.callables: list[tuple[bool, list[Member]]] = []  # whether each is public, and its names
        self._library = library
        self._encoder: Encoder | None = None  # None until the wrappers are installed
        self._tests: list[Callable[[], Any]] | None = None
        self._recorded: Counter[str] = Counter()
        self._calls: list[Call] = []
        self._paused = True  # nothing is recorded between programs, or while a call is being encoded

    def _watch(self, api: str, encode: Callable[[], Call], action: Callable[[], Any]) -> Any:
        """Run `action`, and record its call if it returns. Arguments are encoded first, as the call may change them."""
        call = None
        if not self._paused and self._recorded[api] < _MAX_RECORDED:
            self._paused = True  # reading a tensor calls the library too
            try:
                with suppress(Exception):
                    call = encode()
            finally:
                self._paused = False
        result = action()
        if call is not None:
            self._recorded[api] += 1
            self._calls.append(call)
        return result

    def watch(self, invocation: Invocation, target: Callable[..., Any], public: bool = False) -> Any:
        """Call `target` and record the call. A `public` API's call is also kept as the origin of its result."""
        assert self._encoder is not None
        action = partial(target, *invocation.args, **invocation.kwargs)
        result = self._watch(invocation.api, partial(self._encoder.call, invocation), action)
        if public and not self._paused and type(result) not in (list, tuple):
            self._encoder.remember(result, invocation)
        return result

    def _function_wrapper(self, api: str, target: Any, method: bool, public: bool) -> Any:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return self.watch(Invocation(api, args, kwargs, method), target, public)

        return wrapper

    def _class_wrappers(self, api: str, kind: type, encoder: Encoder) -> dict[str, Any]:
        """Make wrappers for a class's methods, by name."""
        uses = [name for name in _USES if any(name in vars(each) for each in kind.__mro__)]
        construct = kind.__init__  # type: ignore[misc]

        @wraps(construct)
        def initialise(made: Any, /, *args: Any, **kwargs: Any) -> None:
            if type(made) is not kind:
                return construct(made, *args, **kwargs)
            invocation = Invocation(api, args, kwargs)
            if "__call__" in uses:
                construct(made, *args, **kwargs)
            else:
                self.watch(invocation, partial(construct, made))
            encoder.remember(made, invocation)

        with suppress(TypeError, ValueError):  # Keras reads the signature without following `__wrapped__`
            initialise.__signature__ = inspect.signature(construct)  # type: ignore[attr-defined]

        def use(name: str, original: Any) -> Any:
            @wraps(original)
            def wrapper(made: Any, /, *args: Any, **kwargs: Any) -> Any:
                def encode() -> Call:
                    step = encoder.step(name.replace("__call__", ""), args, kwargs)
                    return encoder.origin_of(made)._replace(then=(step,))

                action = partial(original, made, *args, **kwargs)
                return self._watch(f"{api} {name}", encode, action) if type(made) is kind else action()

            return wrapper

        wrappers = {name: use(name, getattr(kind, name)) for name in uses}
        return wrappers if construct is object.__init__ else {"__init__": initialise, **wrappers}

    def _install(self) -> None:
        self._encoder = Encoder(self._library)
        install_wrappers(self.callables, self._function_wrapper, partial(self._class_wrappers, encoder=self._encoder))

    def _program(self, trace: Trace) -> Callable[[dict[str, Any]], None]:
        """Return a function that runs the trace's code, given the names that examples take for granted."""
        if trace.kind == "statements":
            return lambda scope: run_each(partial(exec, statement, scope) for statement in trace.code)
        if trace.kind == "file":
            return lambda _: run_file(*trace.code)
        if self._tests is None:
            self._tests = list(self._library.adapter.shipped_tests())
        part, parts = trace.code
        share = self._tests[part::parts]
        return lambda _: run_each(share)

    def run(self, trace: Trace, seconds: float) -> Outcome:
        """Run a program, and return its outcome with the recorded calls, even if the program failed."""
        outcome = Outcome("ok")
        try:
            if self._encoder is None:
                self._install()
            program = self._program(trace)
            scope = prepare(self._library)
            with ExitStack() as stack:
                stack.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
                signal.signal(signal.SIGVTALRM, _interrupt)
                signal.setitimer(signal.ITIMER_VIRTUAL, seconds * _SHARE_OF_LIMIT)
                stack.enter_context(self._library.adapter.trace_operators(self.watch))
                self._paused = False
                program(scope)
        except _OutOfTime:
            outcome = Outcome("error", (), "it was stopped at its time limit")
        except BaseException as error:  # such as pytest's, for a skip
            outcome = describe_exception(error)
        self._paused = True
        if self._encoder is not None:
            self._encoder.forget()
        calls, self._calls = tuple(self._calls), []
        return (outcome if self._library.is_sound() else Outcome("error", (), SPOILT))._replace(traced=calls)
