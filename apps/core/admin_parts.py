"""Parts of an admin's form that stay small however many rows there are."""

from typing import Any, cast
from urllib.parse import urlencode

from django import forms
from django.contrib import admin
from django.contrib.admin.widgets import AutocompleteSelect, AutocompleteSelectMultiple
from django.db.models import Model
from django.urls import reverse
from django.utils.functional import cached_property

MOST_INLINE_ROWS = 50


class Excerpt(forms.BaseInlineFormSet[Any, Any, Any]):
    """The first rows of a read-only inline. It ignores what the page sends, so it never hinders a save."""

    def __init__(self, data: object = None, files: object = None, **options: Any) -> None:
        super().__init__(**options)
        self.new_objects, self.changed_objects, self.deleted_objects = [], [], []

    def get_queryset(self) -> Any:
        return self._first_rows

    def is_valid(self) -> bool:
        return True

    def save(self, commit: bool = True) -> list[Any]:
        return []

    @cached_property
    def _first_rows(self) -> list[Model]:
        return list(super().get_queryset()[:MOST_INLINE_ROWS])

    @cached_property
    def total(self) -> int:
        shown = len(self._first_rows)
        return shown if shown < MOST_INLINE_ROWS else super().get_queryset().count()

    @property
    def path_to_all(self) -> str:
        table, parent = cast(type[Model], self.model)._meta, {f"{self.fk.name}__id__exact": self.instance.pk}
        return f"{reverse(f'admin:{table.app_label}_{table.model_name}_changelist')}?{urlencode(parent)}"


def picker(model: type[Model], foreign_key: str, *, several: bool = False) -> forms.Select:
    """For a form of our own, the box that searches what this foreign key can refer to."""
    widget = AutocompleteSelectMultiple if several else AutocompleteSelect
    return widget(cast(Any, model._meta.get_field(foreign_key)), admin.site)
