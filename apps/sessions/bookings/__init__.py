"""Booking cards ahead: the calendar, what a booking keeps and costs, and who has to make way for it."""
