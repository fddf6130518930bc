"""What the command does when it is told to stop. Nothing slow is imported here."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

INTERRUPTED = 130
NO_SOLUTION = "jaxanneal: interrupted before there was a solution\n"
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def _handled(numbers: list[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """A signal that is being ignored, as under nohup, stays so."""
    with contextlib.ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def exiting_at_once() -> contextlib.AbstractContextManager[None]:
    """For imports, in which a KeyboardInterrupt may be swallowed or turned into another error."""

    def leave(*_: object) -> None:
        os.write(2, NO_SOLUTION.encode())
        os._exit(INTERRUPTED)

    return _handled([signal.SIGINT], leave)


def endings_as_ctrl_c() -> contextlib.AbstractContextManager[None]:
    """The first SIGTERM or SIGHUP does what Ctrl-C would. A closing terminal may send more, which do nothing."""
    seen: list[int] = []

    def forward(number: int, frame: Any) -> None:
        seen.append(number)
        if len(seen) == 1:
            handler = signal.getsignal(signal.SIGINT)
            (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    return _handled(_ENDINGS, forward)


def undisturbed() -> contextlib.AbstractContextManager[None]:
    """For the moment in which a finished answer is written."""
    return _handled([signal.SIGINT, *_ENDINGS], lambda *_: None)
