"""The rules' times, and bounds on input. docs/lead/lessons.md lists them for readers."""

from datetime import timedelta

STARTS_AHEAD = timedelta(minutes=5)
TIME_TO_COME = timedelta(minutes=15)  # From the lesson's beginning, or from a start by hand.
TIME_TO_FINISH = timedelta(minutes=10)  # After the lesson's end.
OVERRUN = timedelta(minutes=30)  # From when a lead puts that pause off.
NEWS_LASTS = timedelta(hours=4)  # A raised hand or a message, so that neither is still there in the next lesson.
INVITATION_HOURS = 2

MAX_QUESTION_LENGTH = 200
MAX_MESSAGE_LENGTH = 2000
MAX_STUDENTS_NAMED = 1000
STUDENTS_PER_PAGE = 500
MESSAGES_PER_MINUTE = 20
HANDS_PER_MINUTE = 30
