"""What an ingress controller asks the gate."""

from urllib.parse import urlsplit

from django.test import Client
from django.urls import reverse


def as_traefik(url, method):
    parts = urlsplit(url)
    return {"X-Forwarded-Method": method, "X-Forwarded-Uri": f"{parts.path}?{parts.query}"}


def ask(run, url, *, browser=None, method="GET", controller=as_traefik, **headers):
    return (browser or Client()).get(reverse("gate", args=[run.pk]), headers=controller(url, method) | headers)
