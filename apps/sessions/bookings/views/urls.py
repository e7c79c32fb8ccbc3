from django.urls import path

from apps.sessions.bookings.views import booking, calendar

urlpatterns = [
    path("bookings/", calendar.calendar, name="bookings"),
    path("bookings/new/", booking.new, name="new_booking"),
    path("bookings/feed/", calendar.feed, name="booking_feed_settings"),
    path("bookings/<id:pk>/", booking.detail, name="booking"),
    path("bookings/<id:pk>/cancel/", booking.cancel, name="cancel_booking"),
]
