"""What a program's output looks like on a terminal, with its colours and with progress bars drawn in place."""

import colorsys
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import pyte
from pyte.screens import Char
from wcwidth import wcwidth

COLUMNS, ROWS = 240, 50
MOST_FRAMES = 20  # A row that is drawn more often is a progress bar.
_FRAMES_KEPT = 2
_WRAPPED = -1  # A row that has this column goes on in the next.
_UP = "\x1b[A"

# pyte raises on some sequences, and an unfinished one swallows what follows. So it gets only colours and movements.
_SEQUENCE = re.compile(
    r"(\x1b\[(?:[0-9;]{0,64}m|[0-9]{0,3}[A-G]|[0-2]?[JK]|(?:[0-9]{0,3};[0-9]{0,3})?H))"
    r"|\x1b\[[0-?]{0,64}[ -/]?[@-~]|\x1b\][^\a\x1b\n]{0,2048}(?:\a|\x1b\\)|\x1b[ -/]?[0-~]"
    r"|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]"
)
_NEEDS_TERMINAL = re.compile(r"[\b\r\x1b]")
# A run that is cut short leaves its colour on and the cursor among its bars, where what follows would be drawn.
_OWN_LINE = re.compile(r"^(?=\[gShare: )", re.MULTILINE)
_START_AFRESH = "\x1b[0m\x1b[2J\x1b[H"
_HUES = ("red", "yellow", "green", "cyan", "blue", "magenta")


class Span(NamedTuple):
    text: str
    styles: str = ""  # Such as "red bold".


def without_old_frames(output: str) -> str:
    """Drop the frames of progress bars that later ones draw over, which can be nearly all of a log."""
    start, *frames = output.split("\r")
    rows, row = [], 0
    for frame in frames:
        rows.append(row)
        row += _rows_moved(frame)
    totals = Counter(rows)
    to_come, kept, movement = totals.copy(), [start], 0
    for frame, row in zip(frames, rows, strict=True):
        to_come[row] -= 1
        if totals[row] > MOST_FRAMES and to_come[row] >= _FRAMES_KEPT and "\n" not in frame.rstrip("\n"):
            movement += _rows_moved(frame)
        else:
            kept.append("\n" * movement + _UP * -movement + "\r" + frame)
            movement = 0
    return "".join(kept)


def _rows_moved(frame: str) -> int:
    return frame.count("\n") - frame.count(_UP)


@lru_cache(maxsize=16)  # An open page asks again every few seconds.
def render(output: str) -> tuple[Span, ...]:
    output = _SEQUENCE.sub(r"\1", output)
    if not _NEEDS_TERMINAL.search(output):
        return (Span(output.rstrip("\n")),) if output.strip() else ()
    screen = _Screen()
    pyte.Stream(screen).feed(_OWN_LINE.sub(_START_AFRESH, output))
    runs = groupby(screen.all_text(), key=lambda span: span.styles)
    return tuple(Span("".join(span.text for span in spans), styles) for styles, spans in runs)


class _Screen(pyte.Screen):
    """Keeps what scrolls off or is cleared, and leaves the wrapping of long lines to the page."""

    def __init__(self) -> None:
        super().__init__(COLUMNS, ROWS)
        self._scrolled_off: list[Span] = []
        self._is_drawing = False

    def all_text(self) -> list[Span]:
        self._scroll_all_off()
        while self._scrolled_off and self._scrolled_off[-1].text == "\n":
            self._scrolled_off.pop()
        return self._scrolled_off

    def draw(self, data: str) -> None:
        """pyte gives up on the rest of the text at a character with no width, such as the one in ⚠️."""
        for has_width, characters in groupby(data, key=lambda character: wcwidth(character) > 0):
            if has_width:
                self._is_drawing = True
                super().draw("".join(characters))
                self._is_drawing = False
            else:
                row, column = self.buffer[self.cursor.y], max(self.cursor.x - 1, 0)
                row[column] = row[column]._replace(data=row[column].data + "".join(characters))

    def linefeed(self) -> None:
        if self._is_drawing:
            self.buffer[self.cursor.y][_WRAPPED] = self.default_char
        if self.cursor.y == self.lines - 1:
            self._scrolled_off += _spans_of(self.buffer[0])
        self.index()
        self.carriage_return()

    def erase_in_display(self, how: int = 0, *args: object, **kwargs: object) -> None:
        if how == 2:
            self._scroll_all_off()
        else:
            super().erase_in_display(how)

    def _scroll_all_off(self) -> None:
        last = max((number for number, row in self.buffer.items() if row), default=-1)
        for number in range(last + 1):
            self._scrolled_off += _spans_of(self.buffer.pop(number, {}))


def _spans_of(row: Mapping[int, Char]) -> list[Span]:
    is_wrapped = _WRAPPED in row
    width = max((column + 1 for column, cell in row.items() if cell.data != " " or is_wrapped), default=0)
    looks = groupby((row[column] for column in range(width)), key=lambda cell: (cell.fg, cell.bold, cell.underscore))
    spans = [Span("".join(cell.data for cell in cells), _styles(*look)) for look, cells in looks]
    return spans if is_wrapped else [*spans, Span("\n")]


def _styles(colour: str, is_bold: bool, is_underlined: bool) -> str:
    return " ".join(filter(None, [_hue(colour), "bold" * is_bold, "underlined" * is_underlined]))


def _hue(colour: str) -> str:
    """The nearest of six, which the page draws so that they can be read on its own background."""
    if not re.fullmatch("[0-9a-f]{6}", colour):
        name = colour.removeprefix("bright").replace("brown", "yellow")
        return name if name in _HUES else ""
    hue, saturation, _ = colorsys.rgb_to_hsv(*bytes.fromhex(colour))
    return _HUES[round(hue * len(_HUES)) % len(_HUES)] if saturation > 0.25 else ""
