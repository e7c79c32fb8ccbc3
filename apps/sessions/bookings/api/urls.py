from django.urls import path
from rest_framework.routers import SimpleRouter

from apps.sessions.bookings.api import views

router = SimpleRouter(trailing_slash=False)
router.register("bookings", views.BookingViewSet)

urlpatterns = router.urls
root_urlpatterns = [path("calendars/<slug:secret>/bookings.ics", views.read_feed, name="booking_feed")]
