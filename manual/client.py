"""The Python client's methods, read off its classes."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, Unpack, get_args, get_origin

from gsharectl import Client
from manual.markup import sentence, table

_ANY_LOGIN = ("http://127.0.0.1", "token")  # Making a client sends nothing.


def methods() -> str:
    client, parts = Client(*_ANY_LOGIN), []
    for name in (name for name, member in vars(Client).items() if isinstance(member, cached_property)):
        kind = type(getattr(client, name))
        own = {key: member for base in kind.__mro__ for key, member in vars(base).items() if inspect.isfunction(member)}
        rows = [_row(key, getattr(kind, key)) for key in own if not key.startswith("_")]
        parts += [f"### `client.{name}`\n", table(["Method", "Does"], rows)]
    return "\n".join(parts)


def _row(name: str, method: Callable[..., Any]) -> list[str]:
    if not method.__doc__:
        raise LookupError(f"{method.__qualname__} needs a docstring.")
    words: list[str] = []
    for parameter in list(inspect.signature(method).parameters.values())[1:]:
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD) and "*" not in "".join(words):
            words.append("*")
        if get_origin(parameter.annotation) is Unpack:
            words += [f"{key}=None" for key in get_args(parameter.annotation)[0].__annotations__]
        else:
            default = "…" if isinstance(parameter.default, tuple) and parameter.default else repr(parameter.default)
            spelled = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
            words.append(spelled if parameter.default is parameter.empty else f"{spelled}={default}")
    return [f"`{name}({', '.join(words)})`", sentence(inspect.cleandoc(method.__doc__))]
