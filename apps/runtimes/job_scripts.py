"""From a job's command, as people type it, to the program that carries it out."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")
_BOURNE_SHELLS = {"sh", "ash", "dash", "ksh", "zsh"}

# These stand before the script, on its first line, so that its lines keep their numbers.
_STOP_AT_ERRORS = "set -e; "
_STOP_IN_PIPES = "set -e -o pipefail; "
# The outermost line is the script's own, whatever it called or sourced. A subshell's failure is told by its parent.
_NAME_THE_LINE = (
    "_gshare_failed() { [[ $- != *e* || $BASH_SUBSHELL != 0 ]] || echo >&2 "
    '"gShare: line ${BASH_LINENO[${#BASH_LINENO[@]}-1]} failed with code $1, so the job stops there."; }; '
    "set -E; trap '_gshare_failed $?' ERR; "
)
# `set -e` goes on after `cd missing && train`. So before each command, this looks at how such a line has ended.
_STOP_AFTER_CHAINS = (
    '_gshare_check() { if [[ $1 != 0 && $- == *e* && $2 != "${_gshare_line-}" && " %s " == *" ${_gshare_line-} "* ]]; '
    'then echo >&2 "gShare: line $_gshare_line failed with code $1, so the job stops there."; exit "$1"; fi; '
    "_gshare_line=$2; }; trap '_gshare_check $? $LINENO \"$_\"' DEBUG; "
)
# With these, a chain asks a question, and "no" is no error.
_QUESTION = re.compile(
    r"^(?:[\s\[(!#]|(?:if|elif|for|while|until|case|test|grep|pgrep|command|which|type|hash|cmp|diff)\b)"
    r"|\|\||\bgrep -q|&& *(?:break|continue|exit|return)\b|[\\|&{]\s*$"
)
# Conda sets its shell function up in ~/.bashrc, which only a terminal reads.
_SET_UP_CONDA = 'if type -P conda >/dev/null; then eval "$(conda shell.bash hook)"; fi; '

# Its arguments are the script, what goes before it in bash, and what goes before it in sh.
_IN_BEST_SHELL = """\
[ -f "$1" ] && [ -x "$1" ] && exec "$1"
command -v bash >/dev/null && exec bash -c "$2$1" bash
exec sh -c "$3$1" sh
"""
# Its arguments are the script, and then its interpreter. Python would otherwise import from beside the file.
_FROM_FILE = """\
folder=$(mktemp -d) && printf '%s\\n' "$1" >"$folder/job" || exit 125
shift
case "$*" in *python*) export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" ;; esac
exec "$@" "$folder/job"
"""


def is_script(command: Sequence[str]) -> bool:
    """Several words are a program and its arguments. One is a script, unless it is a bare name."""
    return len(command) == 1 and shlex.quote(command[0]) != command[0]


def as_typed(command: Sequence[str]) -> str:
    return command[0] if is_script(command) else shlex.join(command)


def program_for(command: Sequence[str]) -> list[str]:
    if is_script(command):
        return program_for_script(command[0])
    return ["env", *command] if _ASSIGNMENT.match(command[0]) else list(command)


def program_for_script(typed: str) -> list[str]:
    """Run by the interpreter on its #! line, or else by bash if there is one. A shell stops at the first error."""
    script = typed.removeprefix("\ufeff").replace("\r\n", "\n")
    first_line = script.lstrip().partition("\n")[0]
    interpreter = first_line[2:].split() if first_line.startswith("#!") else []
    if not interpreter:
        return ["sh", "-c", _IN_BEST_SHELL, "sh", script, _preamble_for_bash(script), _STOP_AT_ERRORS]
    names = {PurePosixPath(word).name for word in interpreter}
    if names.isdisjoint({"bash", *_BOURNE_SHELLS}):
        return ["sh", "-c", _FROM_FILE, "sh", script.lstrip(), *interpreter]
    preamble = _preamble_for_bash(script) if "bash" in names else _STOP_AT_ERRORS
    return [*(word for word in interpreter if word not in ("-", "--")), "-c", preamble + script]


def _preamble_for_bash(script: str) -> str:
    conda = _SET_UP_CONDA if "conda activate" in script else ""
    if "\n" not in script.strip():
        return conda + _STOP_IN_PIPES
    lines = enumerate(script.split("\n"), start=1)
    chains = " ".join(str(number) for number, line in lines if "&&" in line and not _QUESTION.search(line))
    return conda + _STOP_IN_PIPES + _NAME_THE_LINE + (_STOP_AFTER_CHAINS % chains if chains else "")
