"""`run --file`: a YAML file whose fields are the flags of `run`, and its command.

Every value is read as the text that was typed. So 1:30:00 is not 5400, 0.10 keeps its zero, and `no` is not false.
"""

import difflib
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace, _AppendAction
from pathlib import Path
from typing import Any

import yaml

from gsharectl.errors import Exit, Failure

MAX_BYTES = 1024 * 1024

_NOT_OF_THE_JOB = {"help", "json", "file", "wait", "follow", "timeout"}
_BY_NAME = {"env", "grid"}  # Lists of pairs, to which flags add.
_LOOK_LIKE_SPACES = {"\t": "a tab", "\xa0": "a no-break space"}
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class _Misread(Exception):
    def __init__(self, node: yaml.Node, problem: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: {problem}")


def fill_in(args: Namespace, parser: ArgumentParser, path: str) -> None:
    """Give `args` what the file says, except where a flag has said otherwise."""
    for dest, value in _read(path, parser).items():
        flagged = getattr(args, dest)
        if dest in _BY_NAME:
            replaced = dict(flagged or ())
            setattr(args, dest, [*(pair for pair in value if pair[0] not in replaced), *(flagged or ())])
        elif flagged == parser.get_default(dest):
            setattr(args, dest, value)


def _read(path: str, parser: ArgumentParser) -> dict[str, Any]:
    with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise Failure(Exit.USAGE, f"{path} is over {MAX_BYTES // 2**20} MiB, which is too much for a job file.")
    try:
        root = yaml.compose(content, Loader=yaml.BaseLoader)
        if not isinstance(root, yaml.MappingNode):
            raise Failure(Exit.USAGE, f"{path} has no fields. A job file has lines such as `command: python train.py`.")
        return _fields(root, parser)
    except _Misread as error:
        problem = str(error)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"line {line}: This is not valid YAML: {', '.join(filter(None, [error.context, error.problem]))}."
        if unseen := [name for character, name in _LOOK_LIKE_SPACES.items() if character.encode() in content]:
            problem += f" The file has {unseen[0]}, and YAML needs plain spaces."
    except yaml.reader.ReaderError as error:
        problem = f"position {error.position}: This is not UTF-8 text, or has a control character."
    except RecursionError:
        problem = "line 1: It is nested too deeply."
    raise Failure(Exit.USAGE, f"{path}, {problem}")


def _fields(root: yaml.MappingNode, parser: ArgumentParser) -> dict[str, Any]:
    actions = [action for action in parser._actions if action.option_strings and action.dest not in _NOT_OF_THE_JOB]
    by_flag = {_long_flag(action): action for action in actions}
    known = {action.dest.replace("_", "-"): action for action in actions} | by_flag
    found: dict[str, Any] = {}
    seen = set()
    for key, node in root.value:
        name = _text(key, "A field's name").lower().replace("_", "-")
        if name != "command" and name not in known:
            choices = sorted(["command", *by_flag])
            close = difflib.get_close_matches(name, choices, n=1)
            advice = f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(choices)}."
            raise _Misread(key, f"There is no field `{key.value}`. {advice}")
        if (dest := "rest" if name == "command" else known[name].dest) in seen:
            raise _Misread(key, f"`{name}` is given twice.")
        seen.add(dest)
        if not _is_null(node):
            found[dest] = _texts(node, "`command`") if name == "command" else _value(node, name, known[name])
    return found


def _long_flag(action: Action) -> str:
    return next(flag for flag in action.option_strings if flag.startswith("--")).removeprefix("--")


def _value(node: yaml.Node, name: str, action: Action) -> object:
    what = f"`{name}`"
    if name in _BY_NAME and isinstance(node, yaml.MappingNode):
        return _pairs(node, name, action)
    if name == "array":
        return ",".join(_texts(node, what))
    if action.nargs == 0:
        if (truth := _TRUTHS.get(_text(node, what).lower())) is None:
            raise _Misread(node, f"{what} is true or false.")
        if isinstance(action, BooleanOptionalAction):
            return truth
        return action.const if truth else action.default
    if isinstance(action, _AppendAction):
        return [_as_flag(node, text, name, action) for text in _texts(node, what)]
    return _as_flag(node, _text(node, what), name, action)


def _pairs(node: yaml.MappingNode, field: str, action: Action) -> list[Any]:
    pairs: dict[str, Any] = {}
    for key, value in node.value:
        if (name := _text(key, "A variable's name")) in pairs:
            raise _Misread(key, f"`{name}` is given twice.")
        if field == "env":
            pairs[name] = _text(value, f"`{name}`")
        elif isinstance(value, yaml.ScalarNode):
            pairs[name] = _as_flag(value, f"{name}={value.value}", field, action)[1]
        else:
            pairs[name] = _texts(value, f"`{name}`")
    return list(pairs.items())


def _as_flag(node: yaml.Node, text: str, name: str, action: Action) -> Any:
    try:
        return action.type(text) if callable(action.type) else text
    except ArgumentTypeError as error:
        raise _Misread(node, f"In `{name}`, {error}.") from None


def _texts(node: yaml.Node, what: str) -> list[str]:
    if isinstance(node, yaml.SequenceNode):
        return [_text(each, f"Each item of {what}") for each in node.value]
    return [_text(node, what)]


def _text(node: yaml.Node, what: str) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise _Misread(node, f"{what} takes one value. Put it in quotes if it has a colon or begins with a bracket.")
    return str(node.value)


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", "~", "null")
