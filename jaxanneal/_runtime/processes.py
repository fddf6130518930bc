"""Agreement between the processes of one job, so that none is left waiting for another that has stopped."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

import numpy as np

from jaxanneal._runtime import unstable


@contextlib.contextmanager
def stopping_together() -> Iterator[Callable[[bool], bool]]:
    """Gives `agree(stop)`, which says whether any process wants to stop. All must call it equally often.

    Ctrl-C in any process is held back until the next such call, and is then raised in all of them.
    """
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True

    def agree(stop: bool) -> bool:
        any_stop, any_interrupt = unstable.gather_from_processes(np.array([stop, interrupted])).any(0)
        if any_interrupt:
            raise KeyboardInterrupt
        return bool(any_stop)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT) is not None:
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
        yield agree
