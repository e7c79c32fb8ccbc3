from decimal import Decimal
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from apps.catalog.measures import MEASURES, Measure
from apps.catalog.policies import Layer, strictest

_LEADING = 4  # What a class needs comes first, and the rest is folded away.
_LARGEST = 10**9


class MeasuredField(forms.DecimalField):
    """Typed in people's units, and cleaned to the stored one."""

    def __init__(self, measure: Measure, above: int | None) -> None:
        self.scale = measure.scale
        label = f"{measure.label} ({measure.unit})" if measure.unit else measure.label
        super().__init__(
            label=label,
            help_text=measure.hint,
            required=False,
            min_value=0,
            max_value=_LARGEST,
            decimal_places=3 if self.scale > 1 else 0,
        )
        self.widget.attrs["placeholder"] = "No limit" if above is None else f"Up to {self.prepare_value(above)}"

    def prepare_value(self, value: Any) -> Any:
        return f"{round(Decimal(value) / self.scale, 3).normalize():f}" if isinstance(value, int) else value

    def clean(self, value: Any) -> int | None:
        number = super().clean(value)
        return None if number is None else round(number * self.scale)

    def has_changed(self, initial: Any, data: Any) -> bool:
        """Against what was shown, which may have been rounded."""
        try:
            return self.clean(data) != self.clean(self.prepare_value(initial))
        except ValidationError:
            return True


class LimitsForm(forms.Form):
    def __init__(self, data: Any, *, initial: dict[str, Any], above: list[Layer]) -> None:
        super().__init__(data, initial=initial)
        for name, measure in MEASURES.items():
            self.fields[name] = MeasuredField(measure, strictest(above, name).bound(name))

    @property
    def leading(self) -> list[forms.BoundField]:
        return list(self)[:_LEADING]

    @property
    def others(self) -> list[forms.BoundField]:
        return list(self)[_LEADING:]

    @property
    def uses_others(self) -> bool:
        return any(field.value() not in (None, "") for field in self.others)

    @property
    def changes(self) -> dict[str, int | None]:
        return {name: self.cleaned_data[name] for name in self.changed_data}
