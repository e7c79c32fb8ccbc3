"""The commands, read off their parsers. argparse has no public way to list a parser's arguments."""

import textwrap
from argparse import SUPPRESS, Action, ArgumentParser, _SubParsersAction
from collections.abc import Iterator
from importlib import import_module

from django.core.management import BaseCommand, get_commands, load_command_class

from gshare_site.cli import BY_PURPOSE, PROGRAMS
from gsharectl.parser import build_parser
from manual.markup import codes, sentence, table


def gshare() -> str:
    common = {action.dest for action in BaseCommand().create_parser("gshare", "")._actions}
    parts = []
    for purpose, names in BY_PURPOSE.items():
        parts.append(f"### {purpose}\n")
        for name in names:
            parts += _sections(f"gshare {name}", _parser_of(name), common, level=4)
    return "\n".join(parts)


def gsharectl() -> str:
    return "\n".join(_sections("gsharectl", build_parser(), {"help"}, level=3))


def _parser_of(name: str) -> ArgumentParser:
    if name not in PROGRAMS:
        return load_command_class(get_commands()[name], name).create_parser("gshare", name)
    parser: ArgumentParser = import_module(PROGRAMS[name]).build_parser()
    return parser


def _sections(name: str, parser: ArgumentParser, common: set[str], *, level: int, summary: str = "") -> Iterator[str]:
    """`common` holds the arguments that have been described already."""
    verbs = [action for action in parser._actions if isinstance(action, _SubParsersAction)]
    own = [each for each in parser._actions if each not in verbs and each.dest not in common and each.help != SUPPRESS]
    yield f"{'#' * level} `{name}`\n"
    about = f"{sentence(parser.description or summary)} {parser.epilog or ''}"
    yield textwrap.fill(about, 120, break_long_words=False, break_on_hyphens=False) + "\n"
    if parser.usage and "%(prog)s" in parser.usage and name.startswith("gsharectl"):
        yield f"Usage: `{parser.usage % {'prog': name}}`\n"
    if own:
        yield table(["Argument", "Meaning"], ([_spelling(each), _meaning(each)] for each in own))
    inherited = common | {each.dest for each in own}
    for action in verbs:
        for verb in action._choices_actions:  # Leaves out those without help, which only programs call.
            child = action.choices[verb.dest]
            yield from _sections(f"{name} {verb.dest}", child, inherited, level=level, summary=verb.help or "")


def _spelling(action: Action) -> str:
    value = str(action.metavar or action.dest.upper()) + (" ..." if action.nargs in ("+", "*") else "")
    if not action.option_strings:
        return f"`[{value}]`" if action.nargs in ("?", "*") else f"`{value}`"
    return codes(flag if action.nargs == 0 else f"{flag} {value}" for flag in action.option_strings)


def _meaning(action: Action) -> str:
    meaning = (action.help or "") % vars(action)
    parts = [sentence(meaning)]
    if choices := [choice for choice in action.choices or () if choice != ""]:
        parts.append(f"One of {codes(choices)}.")
    default = action.default
    if default is True:
        parts.append("It is on by default.")
    elif default and default != SUPPRESS and isinstance(default, str | int | float) and str(default) not in meaning:
        parts.append(f"The default is `{default}`.")
    return " ".join(filter(None, parts))
