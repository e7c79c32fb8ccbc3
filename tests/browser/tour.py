"""Every page, as a request that leads to it.

They come from the table of routes, which a test holds to the URL configuration, and from the admin's actions.
"""

import time
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from django.conf import settings
from django.contrib import admin
from django.contrib.auth.forms import SetPasswordForm
from django.contrib.auth.models import AnonymousUser
from django.db import transaction
from django.template.loader import render_to_string
from django.test import RequestFactory
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Group
from apps.people.models import Invitation
from apps.people.services import invitations
from apps.signin.models import AuthenticatorApp
from apps.signin.views import totp
from tests.site.scene import ROUTES

TEMPLATES = Path(settings.TEMPLATES[0]["DIRS"][0])
# Pages that only a fault, a setting or another server leads to. They are drawn from these contexts.
DRAWN = {
    **{f"{status}.html": {} for status in ("400", "403", "403_csrf", "413", "429", "500", "503")},
    **{
        name: {"form": SetPasswordForm(None)}
        for name in ("account/password_set.html", "account/signup.html", "signin/code.html")
    },
    "sessions/opening.html": {"link": "/"},
    "signin/failed.html": {"reason": "It was cancelled."},
}
LAYOUTS = {"allauth/layouts/base.html"}  # For the library's own pages, which have no route here.


@dataclass(frozen=True)
class Visit:
    caller: str
    path: str
    body: dict | None = None  # A form to post.
    html: str = ""  # Shown in place of the server's answer.

    @property
    def method(self):
        return "GET" if self.body is None else "POST"


def page_templates():
    """Those that make a whole page, as against a part of one or a mail."""
    return {
        str(path.relative_to(TEMPLATES)) for path in TEMPLATES.rglob("*.html") if "{% extends" in path.read_text()
    } - LAYOUTS


def candidates(scene):
    yield from of_routes(scene)
    yield from of_admin_actions(scene)
    yield from others(scene)
    for name, context in DRAWN.items():
        yield Visit("anon", f"/drawn/{name}", html=render_to_string(name, context, request_of(AnonymousUser())))


def request_of(user):
    request = RequestFactory().get("/")
    request.user = user
    return request


def of_routes(scene):
    """As the least of those who may. What the table only posts to may ask first, and a form may come back."""
    for route in ROUTES:
        is_for_people = route.name == "api:docs" or ":" not in route.name or route.name.startswith("admin:")
        by_status = {status: caller for caller, status in reversed(route.expected.items())}
        if is_for_people and route.name != "admin:logout" and (caller := by_status.get("200", by_status.get("302"))):
            path = reverse(route.name, args=scene.arguments[route.about])
            if route.method == "GET" or not route.name.startswith("admin:"):
                yield Visit(caller, path)
            if route.method == "POST" and "200" in by_status:
                yield Visit(caller, path, scene.bodies.get(route.name, {}))


def of_admin_actions(scene):
    request = request_of(scene.world.admin)
    for model, page in admin.site._registry.items():
        path = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        for action in page.get_actions(request):
            yield Visit("super", path, {"action": action, "_selected_action": scene.arguments[model._meta.model_name]})


def others(scene):
    """Pages that take a certain state, or a certain answer."""
    enrolled = scene.world.person("enrolled")
    app = AuthenticatorApp.objects.create(user=enrolled, type="totp", data={})
    RecoveryCodes.activate(enrolled)
    scene.clients["enrolled", False] = scene.world.signed_in(enrolled)
    session = scene.clients["enrolled", False].session
    session.update({totp.SIGNED_IN_AT: time.time(), totp.SHOWN_AUTHENTICATOR: app.pk})
    session.save()
    for name in ("enrol_totp", "recovery_codes", "renew_recovery_codes", "remove_totp"):
        yield Visit("enrolled", reverse(name))
    invitation = Invitation.objects.get(pk=scene.arguments["invitation"][0])
    yield Visit("anon", urlsplit(invitations.hand_over(invitation, actor=scene.world.admin).url).path)
    yield Visit("owner", f"{reverse('delete_file', args=[scene.session.pk])}?path=notes.txt")
    yield Visit("group", reverse("take_back_credits", args=[scene.world.group.pk]), {"who": "everyone"})
    yield Visit("org", reverse("manage_collections", args=[scene.world.group.pk]))
    yield Visit("group", reverse("manage_lesson", args=[scene.world.group.pk]), {"action": "pause all"})
    yield Visit("stranger", reverse("template_link", args=scene.arguments["sessiontemplate"]))
    ended = scene.world.new_group("Last term")
    Group.objects.filter(pk=ended.pk).update(archived_at=timezone.now())
    yield Visit("super", reverse("manage_term", args=[ended.pk]))
    yield Visit("super", f"{reverse('monitoring')}?range=never")
    yield Visit("super", "/")
    yield Visit("owner", "/nowhere")
    yield Visit("owner", reverse("admin:index"))
    yield Visit("anon", reverse("account_login"), {})
    yield Visit("super", f"{reverse('admin:search')}?q=o")
    yield Visit("super", reverse("admin:accounts_user_delete", args=[scene.owner.pk]))
    token = {"action": "issue_agent_token", "_selected_action": [scene.world.cluster.pk], "answered": "yes"}
    yield Visit("super", reverse("admin:fleet_cluster_changelist"), token)


def templates_of(scene, visit):
    """None if it leads to no page, but to a download, a redirect or a part for htmx. Whatever it did is undone."""
    if visit.html:
        return {visit.path.removeprefix("/drawn/")}
    client = scene.clients[visit.caller, False]
    cookies = deepcopy(client.cookies)
    with transaction.atomic():
        transaction.get_connection().atomic_blocks[-1]._from_testcase = True
        response = client.get(visit.path) if visit.body is None else client.post(visit.path, visit.body)
        transaction.set_rollback(True)
    client.cookies = cookies
    is_page = not response.streaming and response.content.lstrip().lower().startswith(b"<!doctype html")
    return {template.name for template in response.templates} if is_page else None
