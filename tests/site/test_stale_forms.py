"""A form that was opened earlier undoes no change that it did not show."""

from copy import copy
from datetime import timedelta

import pytest
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import IntegrityError, models, transaction
from django.forms.models import model_to_dict
from django.test import RequestFactory
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Membership, User
from apps.audit.admin import BaseAdmin
from apps.catalog.models import Image, Offering
from apps.credits.models import Budget, Refill
from apps.monitoring.delivery.models import MetricAccess
from apps.notifications import services as notifications
from apps.sessions.services import lifecycle
from apps.storage.models import Volume
from tests.pages.reading import Page
from tests.site.scene import ADMIN_MODELS, Scene
from tests.support.forms import OpenForm
from tests.support.world import fresh, micros

pytestmark = pytest.mark.embedded


@pytest.fixture
def browser(world):
    return world.signed_in(world.admin)


def admin_form(browser, row):
    return OpenForm(browser, reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk]))


def change(row, **values):
    type(row)._base_manager.filter(pk=row.pk).update(**values)


def test_saving_a_name_does_not_enable_an_account_that_was_disabled_meanwhile(world, browser, alice):
    form = admin_form(browser, alice)
    world.api(world.admin).patch(f"/api/v1/users/{alice.pk}", {"is_active": False}, format="json")

    assert form.save(name="Alice") is None
    assert (fresh(alice).name, fresh(alice).is_active) == ("Alice", False)


def test_where_both_changed_a_field_nothing_is_lost_and_saving_again_overrules(browser, alice):
    form = admin_form(browser, alice)
    change(alice, name="<b>Theirs</b>", is_active=False)

    again = form.save(name="Mine", email="new@example.org")
    assert "Name was changed to “<b>Theirs</b>” after you opened this form" in Page(again.response)
    assert (fresh(alice).name, fresh(alice).email) == ("<b>Theirs</b>", "alice@example.org")
    assert [again.answers[name] for name in ("name", "email", "is_active")] == [["Mine"], ["new@example.org"], []]

    assert again.save() is None
    assert User.objects.filter(name="Mine", email="new@example.org", is_active=False).exists()


def test_a_form_that_came_back_with_an_error_still_undoes_nothing(browser, alice):
    again = admin_form(browser, alice).save(email="no address")
    change(alice, is_active=False)

    assert again.save(email="new@example.org") is None
    assert (fresh(alice).email, fresh(alice).is_active) == ("new@example.org", False)


def test_a_form_that_is_sent_twice_does_not_clash_with_itself(world, browser):
    form = admin_form(browser, world.a100)

    assert [form.save(hourly_rate_micros="2.5"), form.save(hourly_rate_micros="2.5")] == [None, None]
    assert Offering.objects.get().hourly_rate_micros == micros("2.5")


@pytest.mark.parametrize("record", ["", "[]", '{"name": 1}', "[" * 5000])
def test_a_damaged_record_of_what_was_shown_is_no_server_error(browser, alice, record):
    assert admin_form(browser, alice).save(name="Alice", as_shown=record) is None


def other_values(field, value):
    if field.is_relation:
        return [*field.related_model._default_manager.exclude(pk=value).values_list("pk", flat=True)[:8]]
    if field.choices:
        return [choice for choice, _label in field.flatchoices]
    if isinstance(field, models.BooleanField):
        return [not value]
    if isinstance(field, models.DateTimeField):
        return [timezone.now() + timedelta(days=3, microseconds=7)]
    if isinstance(field, models.IntegerField):
        return [(value or 0) + 1, 3600]
    if isinstance(field, models.JSONField):
        return [{"example.org/nic": 1}, {"example.org/note": "x"}, ["jupyterlab"]]
    return [f"a{value}", f"{value}a", "12.1", "Europe/Berlin", "https://other.test", "a/b"]


def change_validly(row, field):
    """As somebody else would. False if the field can take no other value by itself."""
    for value in other_values(field, old := getattr(row, field.attname)):
        setattr(changed := copy(row), field.attname, value)
        try:
            with transaction.atomic():
                changed.full_clean()
                change(row, **{field.attname: value})
        except (ValidationError, IntegrityError):
            continue
        if value != old:
            return True
    return False


def test_no_field_of_any_admin_form_undoes_a_change(world, browser):
    scene, undone, tried = Scene(world), [], set()
    editable = {name for name, allowed in ADMIN_MODELS.items() if "change" in allowed}
    for model in admin.site._registry:
        if (name := f"{model._meta.app_label}_{model._meta.model_name}") not in editable:
            continue
        row = model._base_manager.get(pk=scene.arguments[model._meta.model_name][0])
        form = admin_form(browser, row)
        for field in model._meta.concrete_fields:
            if not {field.name, f"{field.name}_0"} & form.answers.keys():
                continue
            with transaction.atomic():
                if change_validly(row, field):
                    theirs = model_to_dict(model._base_manager.get(pk=row.pk))
                    if form.save() is None:
                        tried.add(name)
                    if model_to_dict(model._base_manager.get(pk=row.pk)) != theirs:
                        undone.append(f"{name}.{field.name}")
                transaction.set_rollback(True)

    assert undone == []
    assert tried == editable


def test_the_admin_has_no_other_way_to_edit(world):
    """Inlines and editable lists would need the same care."""
    request = RequestFactory().get("/")
    request.user = world.admin
    for each in admin.site._registry.values():
        assert isinstance(each, BaseAdmin)
        assert not each.list_editable
        assert not any(kind(each.model, admin.site).has_change_permission(request) for kind in each.inlines)


def test_email_topics_are_merged_tick_by_tick(world, alice):
    form = OpenForm(world.signed_in(alice), reverse("notification_settings"), having="topics")
    notifications.choose_emailed_topics(alice, ["sessions", "credits", "people"])

    assert form.save(topics=["sessions", "storage", "people"]) is None
    assert notifications.emailed_topics(alice) == ["sessions", "people"]


def test_a_sessions_volumes_are_merged_tick_by_tick(world):
    scene = Scene(world)
    volume = Volume.objects.get(pk=scene.arguments["volume"][0])
    session = world.ask("pause", scene.session)
    lifecycle.choose_volumes(session, [], actor=scene.owner)
    form = OpenForm(world.signed_in(scene.owner), reverse("session_volumes", args=[session.pk]), having="volumes")
    lifecycle.choose_volumes(fresh(session), [volume], actor=scene.owner)

    assert form.save() is None
    assert list(fresh(session).chosen_volumes) == [volume]


def test_an_own_image_keeps_the_reference_that_it_got_meanwhile(world, alice):
    image = Image.objects.create(name="Mine", reference="example.org/mine:1", owner=alice)
    form = OpenForm(world.signed_in(alice), reverse("edit_own_image", args=[image.pk]), having="reference")
    change(image, reference="example.org/mine:2")

    assert form.save(name="Renamed") is None
    assert (fresh(image).name, fresh(image).reference) == ("Renamed", "example.org/mine:2")


def test_a_delivery_keeps_its_new_spec_and_an_upload_does_not_replace_it_unseen(world, browser):
    access = MetricAccess.objects.create(group=world.group, cluster=world.cluster, name="a", spec={"metrics": ["up"]})
    form = OpenForm(browser, reverse("edit_delivery", args=[access.pk]), having="yaml")
    change(access, spec={"metrics": ["theirs"]})

    again = form.save(file=SimpleUploadedFile("spec.yaml", b"metrics: [mine]"))
    assert "YAML was changed to “metrics: - theirs”" in Page(again.response)
    assert form.save(name="b") is None
    assert (fresh(access).name, fresh(access).spec["metrics"]) == ("b", ["theirs"])


def test_a_new_last_day_does_not_promote_again_nor_a_new_role_prolong(world, browser):
    membership = Membership.objects.get(user=world.person("lead", role="group_admin"))
    path = reverse("edit_membership", args=[membership.pk])
    first, second = OpenForm(browser, path, having="role"), OpenForm(browser, path, having="role")
    change(membership, role="guest")

    assert first.save(last_day="2030-06-01") is None
    assert fresh(membership).role == "guest"
    again = second.save(role="member")
    assert "Role was changed to “Guest”" in Page(again.response)
    assert again.save() is None
    assert (fresh(membership).role, str(fresh(membership).expires_at.date())) == ("member", "2030-06-01")


@pytest.mark.parametrize(
    ("route", "scope", "name", "theirs"),
    [("rename_group", "group", "name", "Theirs"), ("set_time_zone", "organization", "time_zone", "Asia/Seoul")],
)
def test_a_scope_keeps_its_new_name_and_time_zone(world, browser, route, scope, name, theirs):
    row = getattr(world, scope)
    form = OpenForm(browser, reverse(route, args=[row.pk]), having=name)
    change(row, **{name: theirs})

    assert form.save() is None
    assert theirs in Page(form.save(**{name: "UTC"}).response)
    assert getattr(fresh(row), name) == theirs


@pytest.mark.parametrize(("model", "mode", "theirs"), [(Refill, "top_up", "reset"), (Budget, "warn", "block")])
def test_a_new_amount_keeps_the_mode_that_a_rule_got_meanwhile(world, browser, model, mode, theirs):
    path = reverse(f"set_{model.__name__.lower()}", args=[world.group.pk])
    assert OpenForm(browser, path, having="mode").save(mode=mode, amount_micros="0") is None
    form = OpenForm(browser, path, having="mode")
    model.objects.update(mode=theirs)

    assert form.save(amount_micros="7") is None
    assert list(model.objects.values_list("mode", "amount_micros")) == [(theirs, micros(7))]
