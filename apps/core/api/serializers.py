from collections.abc import Mapping
from datetime import tzinfo
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any

from django.db.models import DateTimeField, Model
from rest_framework import serializers

from apps.core.api.names import MAX_KEY_LENGTH, Naming
from apps.core.errors import Refusal
from apps.core.limits import MAX_CREDITS
from apps.core.models import Row


class FixedPoint(serializers.DecimalField):
    """A decimal string outside, an integer count of its smallest unit inside."""

    def __init__(self, *, places: int, maximum: int | None = None, **kwargs: Any) -> None:
        self.places = places
        bounds: dict[str, Any] = {} if maximum is None else {"min_value": Decimal(0), "max_value": Decimal(maximum)}
        super().__init__(max_digits=None, decimal_places=places, **bounds, **kwargs)

    def validate_precision(self, value: Decimal) -> Decimal:
        self.run_validators(value)  # Bound it before it is rounded: "1e999999" is a valid decimal.
        return super().validate_precision(value)

    def run_validation(self, data: Any = serializers.empty) -> Any:
        number = super().run_validation(data)
        return None if number is None else int(number.scaleb(self.places))

    def to_representation(self, value: Any) -> Any:
        return super().to_representation(Decimal(value).scaleb(-self.places))


class Credits(FixedPoint):
    def __init__(self, *, maximum: int = MAX_CREDITS, **kwargs: Any) -> None:
        super().__init__(places=6, maximum=None if kwargs.get("read_only") else maximum, **kwargs)


class Seconds(serializers.IntegerField):
    """Shows a duration."""

    def to_representation(self, value: Any) -> int:
        return int(value.total_seconds())


class Moment(serializers.DateTimeField):
    @cached_property
    def timezone(self) -> tzinfo | None:  # type: ignore[override]
        """Looked up once for a page, and not for each row."""
        return self.default_timezone()


class VisibleRelation(serializers.PrimaryKeyRelatedField[Any]):
    """A reference by id or, with an `alias`, by name. Hidden and missing get the same answer."""

    def __init__(self, *, alias: str | Naming | None = None, **kwargs: Any) -> None:
        self.naming = Naming((alias,)) if isinstance(alias, str) else alias
        super().__init__(**kwargs)

    def to_internal_value(self, data: Any) -> Any:
        key = serializers.CharField(max_length=MAX_KEY_LENGTH).run_validation(data)
        rows: Any = self.get_queryset()
        user = self.context["request"].user
        # A model has `choosable_by` if some who see a row may not use it.
        visible = getattr(rows, "choosable_by", rows.visible_to)(user)
        if row := visible.filter(pk=key).first():
            return row
        if self.naming is None:
            raise serializers.ValidationError(f"There is no {visible.model._meta.verbose_name} “{key}”.")
        try:
            return self.naming.find(visible, user, key)
        except Refusal as refusal:
            raise serializers.ValidationError(refusal.message) from None


class VisibleRelations(serializers.ListField):
    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, list) and self.max_length and len(data) > self.max_length:  # Before a query for each.
            self.fail("max_length", max_length=self.max_length)
        return super().to_internal_value(data)


class Strict(serializers.Serializer[Any]):
    """Refuses unknown fields: a mistyped `gpu` must not quietly start a session without one."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            unknown = (ascii(name[:50])[1:-1] for name in data if name not in self.fields)
            if problems := {name: ["There is no such field."] for name in islice(unknown, 10)}:
                raise serializers.ValidationError(problems)
        return super().to_internal_value(data)


class ModelSerializer(Strict, serializers.ModelSerializer[Row]):
    serializer_related_field = VisibleRelation
    serializer_field_mapping = {**serializers.ModelSerializer.serializer_field_mapping, DateTimeField: Moment}

    def include_extra_kwargs(self, kwargs: Any, extra_kwargs: Any) -> Any:
        """A read-only choice may still be blank, and the schema has to say so."""
        blank = {"allow_blank": True} if "choices" in kwargs and kwargs.get("allow_blank") else {}
        return {**super().include_extra_kwargs(kwargs, extra_kwargs), **blank}

    def get_unique_together_constraints(self, model: type[Model]) -> Any:
        return []  # Services validate constraints, with the model's own messages.
