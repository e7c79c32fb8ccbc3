from decimal import Decimal
from typing import Any, TypeVar

from django import forms
from django.core.exceptions import ValidationError
from django.db import models

from apps.core.ids import ID_LENGTH, NewId

_Set = TypeVar("_Set", contravariant=True)
_Get = TypeVar("_Get", covariant=True)


def id_field(prefix: str) -> "models.CharField[str, str]":
    return models.CharField(primary_key=True, max_length=ID_LENGTH, default=NewId(prefix), editable=False)


class FixedPointFormField(forms.DecimalField):
    """Shows a decimal number and cleans to an integer count of its smallest unit."""

    def __init__(self, *, decimal_places: int, **kwargs: Any) -> None:
        self.places = decimal_places
        super().__init__(decimal_places=decimal_places, max_digits=18, **kwargs)

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, int):
            return f"{Decimal(value).scaleb(-self.places).normalize():f}"
        return value

    def clean(self, value: Any) -> int | None:
        number = super().clean(value)
        return None if number is None else int(number.scaleb(self.places))

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return bool(self.clean(data) != initial)
        except ValidationError:
            return True


class FixedPointField(models.BigIntegerField[_Set, _Get]):
    """An integer column that people read and type as a decimal, between zero and `maximum`."""

    def __init__(self, *args: Any, places: int, maximum: int, **kwargs: Any) -> None:
        self.places, self.maximum = places, maximum
        super().__init__(*args, **kwargs)

    def deconstruct(self) -> Any:
        # The column is a plain integer, so migrations need not depend on this class.
        name, _path, args, kwargs = super().deconstruct()
        return name, "django.db.models.BigIntegerField", args, kwargs

    def clone(self) -> Any:
        _name, _path, args, kwargs = self.deconstruct()
        return models.BigIntegerField(*args, **kwargs)

    def validate(self, value: Any, model_instance: models.Model | None) -> None:
        super().validate(value, model_instance)
        if value is not None and not 0 <= value <= self.maximum * 10**self.places:
            raise ValidationError(f"Give a number from 0 to {self.maximum:,}.")

    def formfield(self, *args: Any, **kwargs: Any) -> forms.Field | None:
        return models.Field.formfield(
            self, form_class=FixedPointFormField, min_value=0, max_value=self.maximum, decimal_places=self.places
        )
