"""Finding the row of headings, if there is one."""

from collections import Counter

from apps.people.imports.cells import is_address, key_of, resembles_address, text_of
from apps.people.imports.files import HEADER_LINES, Cells
from apps.people.imports.vocabulary import OWN_HEADINGS, Meaning, hint_of

Line = list[str]


def promise_of(cells: Cells) -> int:
    """How much a row looks like part of a list of people. It chooses the separator and the sheet."""
    line = list(map(text_of, cells))
    if any(map(is_address, line)):
        return 1
    return 3 if any(key_of(text) in ("email", "emailaddress") for text in line) else 0


def find_header(lines: list[Line]) -> int | None:
    """Its index. Known headings mark it or, in any language, a word above the addresses."""
    top = lines[: 4 * HEADER_LINES]
    places = Counter(index for line in top for index, text in enumerate(line) if is_address(text))
    main = places.most_common(1)[0][0] if places else None
    usual = usual_width([line for line in top if any(map(is_address, line))])
    widest_above, candidates = 0, []
    for index, line in enumerate(top[:HEADER_LINES]):
        if any(map(is_address, line)):
            widest_above = max(widest_above, width_of(line))
            continue
        known = {hint for hint in map(hint_of, line) if hint in list(Meaning)}
        is_above_people = width_of(line) > widest_above  # A title can name the instructor's address.
        is_marked = Meaning.EMAIL in known and (is_above_people or "email" in map(key_of, line))
        if is_marked or (is_above_people and main is not None and _may_be_headings(line, main, usual, known)):
            own = len(OWN_HEADINGS.intersection(map(key_of, line)))
            candidates.append((len(known) + own, width_of(line), -index))
    return -max(candidates)[2] if candidates else None


def _may_be_headings(line: Line, main: int, usual: int, known: set[str]) -> bool:
    if any(map(resembles_address, line)):
        return len(known) > 1
    is_worded = main < len(line) and any(map(str.isalpha, line[main])) and 2 * width_of(line) > usual
    return is_worded or len(known) > 1


def width_of(line: Line) -> int:
    return sum(map(bool, line))


def usual_width(lines: list[Line]) -> int:
    return sorted(map(width_of, lines))[len(lines) // 2] if lines else 0
