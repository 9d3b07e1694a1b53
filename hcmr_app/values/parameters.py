"""Parameters of a user's functions: found in their signatures, and given the types there."""

import inspect
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import date, time
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from hcmr_app.values.job_errors import brief
from phy.errors import BadInput, unknown_name


def further_arguments(function: Callable[..., Any], leading: int) -> dict[str, inspect.Parameter]:
    """Give the arguments that a keyword can fill, after the `leading` ones."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    with suppress(Exception):  # annotations that cannot be evaluated convert nothing
        signature = inspect.signature(function, eval_str=True)
    return {
        name: argument
        for name, argument in list(signature.parameters.items())[leading:]
        if argument.kind in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY)
    }


class Binder:
    """Gives each function the parameters that its signature names. `check` follows the last."""

    def __init__(
        self, name: str, params: Mapping[str, Any], role: str = "job", option: str = "--param "
    ) -> None:
        self.name = name
        self.params = params
        self.role = role
        self.option = option  # what goes before NAME=VALUE on the command line
        self.known: dict[str, bool] = {}  # whether each is needed
        self.used: dict[str, Any] = {}  # converted

    def bind(self, function: Any, leading: int, optional: Collection[str] = ()) -> Any:
        """Bind what follows the `leading` arguments. The caller fills any `optional` ones left."""
        if not callable(function):
            raise BadInput(
                f"The {self.role} {self.name} has {function!r} where a function belongs."
            )
        values = {}
        for name, argument in further_arguments(function, leading).items():
            needed = argument.default is argument.empty and name not in optional
            self.known[name] = self.known.get(name) or needed
            if name in self.params:
                values[name] = _convert(argument, self.params[name])
        self.used |= values
        return partial(function, **values) if values else function

    def check(self) -> None:
        """Refuse a parameter that no function takes, and the lack of one that is needed."""
        for name in self.params:
            if name not in self.known:
                raise unknown_name(f"parameter of {self.name} named", name, self.known)
        for name, needed in self.known.items():
            if needed and name not in self.params:
                raise BadInput(
                    f"The {self.role} {self.name} needs a parameter. Add {self.option}{name}=VALUE."
                )


def _convert(parameter: inspect.Parameter, value: Any) -> Any:
    """Give text the type of the parameter's annotation, or else of its default."""
    kind = parameter.annotation
    if kind is parameter.empty and parameter.default not in (parameter.empty, None):
        kind = type(parameter.default)
    if kind is parameter.empty or isinstance(kind, str | ForwardRef):
        return value
    if kind in (str, str | None) and not isinstance(value, str):
        return _as_text(parameter, value)
    if parameter.annotation in (int, int | None) and isinstance(value, float) and value % 1:
        raise BadInput(f"The parameter {parameter.name} must be int, not {value!r}.")
    if not isinstance(value, str):
        return value
    try:
        if kind in (int, float, Path):
            return kind(value)
        with suppress(msgspec.DecodeError):
            return msgspec.convert(value, kind, strict=False)
        if value.startswith(("[", "{")):
            return msgspec.json.decode(value, type=kind)
        return msgspec.convert(value, kind, strict=False)
    except ValueError, TypeError, msgspec.DecodeError:
        wanted = inspect.formatannotation(kind)
        raise BadInput(f"The parameter {parameter.name} must be {wanted}, not {value!r}.") from None


def _as_text(parameter: inspect.Parameter, value: Any) -> Any:
    """Take back the text that `--set` or TOML read as something else, if its spelling is known."""
    if value is None and parameter.default is None:
        return None
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if type(value) in (float, list, dict) or isinstance(value, date | time):
        raise BadInput(
            f"The parameter {parameter.name} must be text, not {brief(value)}. Put it in quotes, "
            "or give it with --param."
        )
    return str(value) if isinstance(value, int | float) else value
