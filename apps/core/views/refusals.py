"""Telling a person why a service declined. A plain `Forbidden` is left to `signed_in`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.forms import BaseForm
from django.http import HttpRequest

from apps.core.errors import Barred, Forbidden, Refusal, describe


def refusal_as_message(request: HttpRequest) -> AbstractContextManager[None]:
    return _reported(partial(messages.error, request))


def refusal_as_form_error(form: BaseForm) -> AbstractContextManager[None]:
    return _reported(partial(form.add_error, None))


@contextmanager
def _reported(report: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except (Refusal, ValidationError) as error:
        if isinstance(error, Forbidden) and not isinstance(error, Barred):
            raise
        report(describe(error))
