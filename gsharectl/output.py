"""Results go to stdout and remarks to stderr. Whatever the server says may have been typed by someone else."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from decimal import ROUND_FLOOR, Decimal

from gsharectl.errors import Failure

_CONTROLS = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
# All of the above that a terminal acts on, but for what progress bars need: tabs, line ends, backspaces, colours,
# erasing in a line, and going up a few lines.
_LOG_CONTROLS = r"(\x1b\[(?:[0-9;]*m|[012]?K|[0-9]?A))|\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]"


def plain(value: object) -> str:
    return "-" if value is None or value == "" else re.sub(_CONTROLS, "", re.sub(r"[\t\n]", " ", str(value)))


def remark(text: str) -> None:
    sys.stderr.write(plain(text) + "\n")


def write(text: str) -> None:
    encoding = sys.stdout.encoding
    sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
    sys.stdout.flush()


def as_json(data: object) -> None:
    import json

    write(json.dumps(data) + "\n")


def result(args: Namespace, data: object, text: str) -> None:
    if args.json:
        as_json(data)
    else:
        write(plain(text) + "\n")


def table(args: Namespace, data: object, rows: Iterable[Sequence[object]], header: str = "") -> None:
    if args.json:
        as_json(data)
        return
    cells = [header.split()] if header else []
    cells += [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    write("".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells))


def log(args: Namespace, text: str) -> None:
    """A file or a pipe gets a log as it is."""
    if text and args.json:
        as_json({"text": text})
    elif text:
        write(re.sub(_LOG_CONTROLS, r"\1", text) if sys.stdout.isatty() else text)


def complain(failure: Failure, *, as_json: bool) -> None:
    if as_json:
        import json

        sys.stderr.write(json.dumps({"error": failure.error}) + "\n")
        return
    message = str(failure)
    for path, problem in _problems(failure.details) if failure.code == "invalid" else ():
        where = " ".join(path).replace("_", " ")
        sentence = f"{problem.removesuffix('.')} ({where})." if where else problem
        message = message.replace(f"{'.'.join(path)}: {problem}", sentence)
        if problem.removesuffix(".") not in message:
            message += f" {sentence}"
    remark(f"gsharectl: {message}")
    if failure.code == "group_needed":
        remark("  Add --group with its name or id. Later sessions go to the same group.")


def _problems(details: object, path: tuple[str, ...] = ()) -> list[tuple[tuple[str, ...], str]]:
    """Each with the API's names for the fields that lead to it."""
    if isinstance(details, dict):
        paths = {name: path if name in ("__all__", "non_field_errors") else (*path, name) for name in details}
        return [found for name, inner in details.items() for found in _problems(inner, paths[name])]
    if isinstance(details, list):
        return [found for inner in details for found in _problems(inner, path)]
    return [(path, str(details))]


def money(amount: str) -> str:
    """As the pages do: cut to hundredths, or to two digits if it is less."""
    exact = round(Decimal(amount), 6)
    places = 1 - exact.adjusted() if 0 < abs(exact) < Decimal("0.01") else 2
    whole, _, fraction = f"{exact.quantize(Decimal(10) ** -places, ROUND_FLOOR):f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def memory(mib: int) -> str:
    return f"{round(mib / 1024, 1):g} GiB" if mib >= 1024 else f"{mib} MiB"


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def moment(stamp: str | None) -> str | None:
    from datetime import datetime

    return stamp and datetime.fromisoformat(stamp).astimezone().strftime("%Y-%m-%d %H:%M")
