from decimal import Decimal

from django.db.models import Sum

from apps.accounts.models import Membership, User
from apps.credits.models import Share
from apps.credits.services import wallet_of
from gshare_site.celery import app


def balance(holder):
    return Decimal(wallet_of(holder).balance_micros).scaleb(-6)


def left(holder, funder):
    shares = Share.objects.filter(wallet=wallet_of(holder), funder_id=funder.pk)
    return Decimal(shares.aggregate(total=Sum("left_micros", default=0))["total"]).scaleb(-6)


def act(world, admin, scope, verb, **body):
    return world.api(admin).post(f"/api/v1/credits/{scope.pk}/{verb}", body)


def give(world, admin, scope, recipient, amount):
    response = act(world, admin, scope, "grant", recipients=[recipient.pk], amount=str(amount))
    assert response.status_code == 200, response.json()


def error(response):
    return response.json()["error"]


def news(user, containing=""):
    rows = user.notifications.filter(topic="credits", title__contains=containing)
    return list(rows.order_by("pk").values_list("title", flat=True))


def watch_credits():
    assert app.tasks["watch_credits"]() is None


def enrol(group, count):
    people = User.objects.bulk_create(User(email=f"student{number}@example.org") for number in range(count))
    Membership.objects.bulk_create(Membership(user=person, group=group) for person in people)
    return people
