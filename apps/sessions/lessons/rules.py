"""What students are told beforehand, in the same words on every page and in their inbox."""

from apps.core.wording import format_duration
from apps.sessions.lessons.limits import STARTS_AHEAD, TIME_TO_COME, TIME_TO_FINISH
from apps.sessions.lessons.models import Lesson

WHO_PAYS = (
    "The staff can start your session for you. Until you come, only the credit that this group gave you pays for it. "
    f"If you do not open it, it is paused after {format_duration(TIME_TO_COME)}, counted from a lesson's beginning."
)


def of_lesson(lesson: Lesson) -> list[str]:
    pause = (
        f"It is paused {format_duration(TIME_TO_FINISH)} after the lesson ends, unless you choose to keep it running."
    )
    return [_start_of(lesson), pause] if lesson.pauses_sessions else [_start_of(lesson)]


def _start_of(lesson: Lesson) -> str:
    shortage = lesson.seat_shortage
    if not lesson.starts_sessions:
        opening = f"Open “{lesson.template}” yourself, and your session gets a booked seat"
        return f"{shortage} {opening} if one is left." if shortage else f"{opening}."
    start = f"Your session “{lesson.template}” is started {format_duration(STARTS_AHEAD)} before the lesson"
    if not shortage:
        return f"{start}."
    return (
        f"{shortage} Those who have opened the template before are seated first. {start} only if you get a seat. "
        "Otherwise you can start it yourself, and it may have to wait for a card."
    )
