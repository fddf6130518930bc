"""Second names for arguments, so that `model`, `sweeps` and `replicas` are accepted everywhere."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from jaxanneal._runtime.tracing.shelter import sheltered

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def also_named(**names: str) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Let a function take an argument under a second keyword: `also_named(model="problem")`.

    The function is one that users call, so it is also `sheltered`.
    """

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @functools.wraps(function)
        def call(*args: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
            for second, first in names.items():
                if second in options:
                    if first in options:
                        raise TypeError(f"{second} is another name for {first}; give only one of them")
                    options[first] = options.pop(second)
            return function(*args, **options)

        return sheltered(call)

    return decorate


def either(**values: Any) -> Any:
    """The value of an argument that has two names, or None if neither was given: `either(sweeps=, steps=)`."""
    given = [value for value in values.values() if value is not None]
    if len(given) > 1:
        raise TypeError(f"{' and '.join(values)} are two names for one argument; give only one of them")
    return given[0] if given else None
