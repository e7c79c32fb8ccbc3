"""What the forms that take secrets share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from apps.core.views.refusals import refusal_as_form_error

# A spelling checker may send the text to its maker.
VERBATIM = {"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}


class ForgetfulTextarea(forms.Textarea):
    """Comes back empty with a refused form."""

    def format_value(self, value: Any) -> None:
        return None


@contextmanager
def refusals_beside_fields(form: forms.Form) -> Iterator[None]:
    with refusal_as_form_error(form):
        try:
            yield
        except ValidationError as error:
            if not (hasattr(error, "error_dict") and error.error_dict.keys() <= form.fields.keys()):
                raise
            form.add_error(None, error)
