"""Keeping a form that was opened earlier from undoing what somebody has changed since.

The page sends back what it showed. Against that, each field was changed by this person, by somebody else, or by both.
"""

import hashlib
import json
from collections.abc import Collection
from typing import Any, TypeVar, cast

from django import forms
from django.http import QueryDict
from django.utils.html import format_html
from django.utils.text import Truncator, normalize_newlines

SHOWN_FIELD = "as_shown"
_LONGEST_QUOTE = 200

_Form = TypeVar("_Form", bound=forms.BaseForm)
Inputs = dict[str, list[str]]  # What a browser sends for one field, by the names of its inputs.


def keep_changes_of_others(form: _Form, *, replaced: Collection[str] = ()) -> _Form:
    """Call this on a form that has all its fields, with the row's present values as `initial`.

    Its template puts `{{ form.as_shown }}` inside the `<form>`. A field that the person left alone then takes the
    present value, and is not in `changed_data`. Ticks are merged one by one. Where both changed a field, the form is
    invalid and says so; sending it again overrules. `replaced` names fields that they changed by other means.
    """
    fields = [each for each in form if _is_editable(each)]
    present = {each.name: _inputs(_widget(each), each.html_name, _initial(each)) for each in fields}
    record = json.dumps({each.name: _summary(each, present[each.name]) for each in fields})
    cast(Any, form).as_shown = format_html('<input type="hidden" name="{}" value="{}">', SHOWN_FIELD, record)
    for each in fields:
        each.field.show_hidden_initial = False  # Django's own record of what was shown would contradict ours.
    if not form.is_bound or (shown := _shown(form)) is None:
        return form

    form.data = data = cast(QueryDict, form.data).copy()
    clashes = []
    for each in fields:
        now, sent = present[each.name], {name: data.getlist(name) for name in present[each.name]}
        theirs, mine = _summary(each, now), _summary(each, sent)
        before = shown.get(each.name, mine)  # A field that was not on the page was not touched.
        if _takes_several(each):
            data.setlist(each.html_name, sorted({*theirs} - ({*before} - {*mine}) | ({*mine} - {*before})))
        elif mine == before and each.name not in replaced:
            for name, values in now.items():
                data.setlist(name, values)
        elif theirs not in (before, mine) or (theirs != before and each.name in replaced):
            clashes.append(_clash(each, now))
    for message in clashes:
        form.add_error(None, message)
    return form


def _is_editable(field: forms.BoundField) -> bool:
    return not (field.is_hidden or field.field.disabled or isinstance(field.field, forms.FileField))


def _takes_several(field: forms.BoundField) -> bool:
    return bool(getattr(_widget(field), "allow_multiple_selected", False))


def _widget(field: forms.BoundField) -> Any:
    return getattr(field.field.widget, "widget", field.field.widget)  # The admin wraps those of foreign keys.


def _initial(field: forms.BoundField) -> Any:
    return field.field.prepare_value(field.initial)


def _inputs(widget: Any, name: str, value: Any) -> Inputs:
    """What a browser sends for a widget that shows this value."""
    if isinstance(widget, forms.MultiWidget):
        split = cast(Any, widget)  # Its stub is incomplete.
        parts = zip(split.widgets, split.widgets_names, split.decompress(value), strict=True)
        return {key: texts for part, end, piece in parts for key, texts in _inputs(part, name + end, piece).items()}
    if isinstance(widget, forms.CheckboxInput):
        return {name: ["on"] if value else []}
    text = widget.format_value(value)
    return {name: text if isinstance(text, list) else ["" if text is None else str(text)]}


def _summary(field: forms.BoundField, inputs: Inputs) -> list[str]:
    """The ticks, or else a digest, so that a long text does not travel twice."""
    if _takes_several(field):
        return sorted(inputs[field.html_name])
    texts = [normalize_newlines("".join(values)).strip("\n") for values in inputs.values()]
    return [hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]]


def _shown(form: forms.BaseForm) -> dict[str, list[str]] | None:
    """None for answers that come from no page of ours. They are taken as they are."""
    try:
        shown = json.loads(form.data.get(SHOWN_FIELD, ""))
        return {name: [str(each) for each in summary] for name, summary in shown.items()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def _clash(field: forms.BoundField, now: Inputs) -> str:
    text = " ".join(value for values in now.values() for value in values).strip()
    if isinstance(field.field, forms.ModelChoiceField):
        text = text and str(cast(Any, field.field.queryset).filter(pk=text).first() or text)
    elif isinstance(field.field, forms.ChoiceField):
        text = text and next((str(label) for key, label in cast(Any, field.field.choices) if str(key) == text), text)
    change = f"changed to “{Truncator(text).chars(_LONGEST_QUOTE)}”" if text else "emptied"
    return (
        f"{field.label} was {change} after you opened this form, so nothing was saved. "
        "Your answers are still below. Save again to put yours in its place."
    )
