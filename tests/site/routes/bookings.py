from datetime import timedelta
from urllib.parse import urlsplit

from django.utils import timezone

from apps.sessions.bookings.orders import draft_bookings
from apps.sessions.bookings.services import bookings, feeds
from tests.pages.reading import MARKUP

TABLE = """
route                  method  about    anon owner peer guest stranger group org  super
api:booking-list       GET     -        401  200   200  200   200      200   200  200
api:booking-list       POST    -        401  201   201  403   201      201   201  201
api:booking-quote      POST    -        401  200   200  403   200      200   200  200
api:booking-calendar   GET     -        401  200   200  200   200      200   200  200
api:booking-feed       POST    -        401  201   201  201   201      201   201  201
api:booking-feed       DELETE  -        401  204   204  204   204      204   204  204
api:booking-detail     GET     booking  401  200   404  404   404      200   200  200
api:booking-cancel     POST    booking  401  200   404  404   404      200   200  200
booking_feed           GET     feed     200  200   200  200   200      200   200  200

bookings               GET     -        in   200   200  200   200      200   200  200
new_booking            GET     -        in   200   200  403   200      200   200  200
new_booking            POST    -        in   200   200  403   200      200   200  200
booking_feed_settings  GET     -        in   200   200  200   200      200   200  200
booking_feed_settings  POST    -        in   200   200  200   200      200   200  200
booking                GET     booking  in   200   404  404   404      200   200  200
cancel_booking         GET     booking  in   200   404  404   404      200   200  200
cancel_booking         POST    booking  in   302   404  404   404      302   302  302
"""
ADMIN_MODELS = {"bookings_booking": "", "bookings_calendarfeed": ""}


def add_to(scene):
    world, owner = scene.world, scene.people["owner"]
    start = timezone.now() + timedelta(days=2)
    slot = {"starts_at": start, "ends_at": start + timedelta(hours=1)}
    (booking,) = bookings.book(draft_bookings(owner, gpu=world.gpu(share=0.25), name=MARKUP, **slot))
    feed, url = feeds.renew(owner)
    scene.add(booking, feed)
    scene.arguments["feed"] = [urlsplit(url).path.split("/")[2]]
    body = {"gpu": {"offering": world.a100.pk, "share": 0.25}} | {name: at.isoformat() for name, at in slot.items()}
    scene.bodies |= {"api:booking-list": body, "api:booking-quote": body}
