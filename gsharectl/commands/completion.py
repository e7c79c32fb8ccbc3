"""Completion in a shell, by argcomplete. Names come from the server, and a server that is away just gives none."""

from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Iterator
from functools import partial
from typing import Any

from gsharectl import output
from gsharectl.errors import Exit, Failure

try:
    import argcomplete
except ImportError:
    raise Failure(Exit.THIS_COMPUTER, "Completion needs one more package: pip install argcomplete") from None

ANSWER_SECONDS = 2
# By what `--help` calls an argument, the lists that hold its names.
_LISTS = {
    "SESSION": ["/sessions?owner={me}&"],
    "JOB": ["/jobs?owner={me}&", "/sweeps?owner={me}&"],
    "SWEEP": ["/sweeps?owner={me}&"],
    "TARGET": ["/sessions?owner={me}&", "/jobs?owner={me}&"],
    "VOLUME": ["/volumes?for_me=true&"],
    "IMAGE": ["/images?"],
    "PRESET": ["/presets?"],
    "MODEL": ["/offerings?"],
    "CLUSTER": ["/clusters?"],
    "GROUP": ["/groups?"],
    "CLASS": ["/storage-classes?"],
    "KEY": ["/ssh-keys?"],
}


def script(args: Namespace) -> None:
    text = argcomplete.shellcode(["gsharectl"], shell=args.shell)
    output.as_json({"text": text}) if args.json else output.write(text)


def complete(parser: ArgumentParser) -> None:
    """Answer the shell, and end the program."""
    _add_completers(parser)
    argcomplete.autocomplete(parser, always_complete_options=False, exclude=["tunnel"])


def _add_completers(parser: ArgumentParser) -> None:
    for action in parser._actions:  # argparse has no public way to list them.
        if isinstance(action, _SubParsersAction):
            for child in action.choices.values():
                _add_completers(child)
        elif action.nargs != 0 and (lists := _LISTS.get(str(action.metavar or action.dest.upper()))):
            is_restore = parser.prog.endswith((" restore", " erase"))
            action.completer = partial(_names, lists, wants_ended=is_restore)  # type: ignore[attr-defined]


def _names(lists: list[str], *, wants_ended: bool, **_: object) -> list[str]:
    try:
        names = [_name_of(row) for row in _rows(lists) if _is_ended(row) == wants_ended]
    except Failure:
        return []
    return [name for name in dict.fromkeys(names) if name == output.plain(name)]


def _rows(lists: list[str]) -> Iterator[dict[str, Any]]:
    from gsharectl.api import PAGE_SIZE
    from gsharectl.client import Client

    get = partial(Client().api.get_once, answer_seconds=ANSWER_SECONDS)
    me = get("/users/me")["id"] if "{me}" in lists[0] else ""
    for path in lists:
        yield from get(f"{path.format(me=me)}limit={PAGE_SIZE}")["results"]


def _name_of(row: dict[str, Any]) -> str:
    return str(row["id"] if row.get("is_named") is False else row.get("name") or row["gpu_model"])


def _is_ended(row: dict[str, Any]) -> bool:
    return row.get("state") == "terminated" or bool(row.get("deleted_at"))
