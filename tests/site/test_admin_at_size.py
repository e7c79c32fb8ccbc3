"""An admin's form is as small for a large group as for a small one."""

import pytest
from django import forms
from django.contrib import admin
from django.contrib.admin.widgets import AutocompleteMixin
from django.urls import reverse

from apps.accounts.models import Group, Membership, User
from apps.core.admin_parts import MOST_INLINE_ROWS, Excerpt
from apps.fleet.models import Node
from apps.sessions.models import Session
from apps.storage.models import Volume
from tests.pages.reading import count_queries, visit
from tests.support.fake_cluster import node
from tests.support.forms import OpenForm
from tests.support.world import fresh

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def test_a_group_of_2003_is_opened_and_saved_and_leads_to_all_its_members(world, alice):
    browser, path = world.signed_in(world.admin), reverse("admin:accounts_group_change", args=[world.group.pk])
    visit(browser, path)
    for_one = count_queries(browser, path)
    people = User.objects.bulk_create(User(email=f"student{number}@example.org") for number in range(2002))
    Membership.objects.bulk_create(Membership(user=person, group=world.group) for person in people)
    assert count_queries(browser, path) == for_one + 1  # To count them.

    form, page = OpenForm(browser, path, having="name"), visit(browser, path)
    assert f"These are {MOST_INLINE_ROWS} of 2,003." in page
    [to_all] = {href for href in page.values_of("href") if "membership/?group__id" in href}
    assert browser.get(to_all).context["cl"].result_count == 2003
    Membership.objects.filter(user=alice).delete()  # Nor does a row that goes meanwhile hinder it.
    assert form.save(name="Lecture") is None
    assert fresh(world.group).name == "Lecture"


def test_a_node_of_many_cards_takes_no_query_for_each(world):
    browser, path = world.signed_in(world.admin), reverse("admin:fleet_node_change", args=[Node.objects.get().pk])
    visit(browser, path)
    for_two = count_queries(browser, path)
    world.set_nodes(node("node1", cards=16))
    assert count_queries(browser, path) == for_two


def test_every_inline_is_an_excerpt_whose_list_takes_its_filter(world):
    browser = world.signed_in(world.admin)
    for model, model_admin in admin.site._registry.items():
        for inline in model_admin.inlines:
            assert issubclass(inline.formset, Excerpt), inline
            rows = forms.inlineformset_factory(model, inline.model, formset=inline.formset, fields=[])
            assert browser.get(rows(instance=model()).path_to_all).status_code == 200, inline


def test_no_form_lists_every_row_of_a_table_that_grows(world):
    browser = world.signed_in(world.admin)
    for model in admin.site._registry:
        context = browser.get(reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_add")).context or {}
        form = context["adminform"].form if "adminform" in context else context.get("form")
        for name, field in form.fields.items() if form else ():
            if hasattr(field, "queryset") and field.queryset.model in (User, Group, Session, Volume):
                assert isinstance(getattr(field.widget, "widget", field.widget), AutocompleteMixin), (model, name)
