"""Bounds on input, whatever the policies allow. docs/use/bookings.md lists them for readers."""

MIN_BOOKING_MINUTES = 15
MAX_BOOKING_DAYS = 31
MAX_BOOKING_WEEKS = 53
MAX_BOOKING_SEATS = 500
MAX_BOOKINGS_PER_PERSON = 300  # Those that have not ended. Each week of a series is one.
