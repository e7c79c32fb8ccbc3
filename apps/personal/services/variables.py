"""A person's environment variables. No value ever reaches a row, an audit entry or a message."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core import secret_store
from apps.core.errors import LimitReached
from apps.personal.models import FormerValue, Variable
from apps.personal.variable_names import objection_to

MAX_VARIABLES_PER_PERSON = 100
MAX_VALUE_KIB = 32  # Linux starts no program with one of over 128 KiB.
MAX_TOTAL_KIB = 128  # They share one Kubernetes Secret, of at most 1 MiB, with the run's own.
SHORTEST_HIDDEN_VALUE = 8  # Masking "1" or "true" would make a log unreadable.
SHORTEST_HIDDEN_SECRET = 4  # For a variable whose name says that it is one.
_NAME_OF_A_SECRET = re.compile(r"(PASS(WORD|WD|PHRASE|CODE)?|PWD|PIN|TOKEN|SECRET|KEY)(_|\d|$)", re.IGNORECASE)


def environment_of(user_id: str) -> dict[str, str]:
    """What to set in their sessions, without names that have since been reserved. May raise `SecretUnreadable`."""
    try:
        return _read_environment(user_id)
    except secret_store.SecretUnreadable:
        return _read_environment(user_id)  # One may have been replaced between reading its row and its value.


def hidden_values_of(user_id: str) -> list[str]:
    """What to mask in their logs, longest first so that one inside another leaves nothing showing."""
    current = [
        value
        for variable in Variable.objects.filter(user=user_id, hide_in_logs=True)
        for value in _readable_values([variable])
        if _can_be_hidden(variable.name, value)
    ]
    former = _readable_values(FormerValue.objects.filter(user=user_id))
    return sorted([*current, *(each for each in former if len(each) >= SHORTEST_HIDDEN_SECRET)], key=len, reverse=True)


@transaction.atomic
def set_variable(user: User, *, name: str, value: str, hide_in_logs: bool = True) -> Variable:
    """Create it, or replace the one of that name."""
    if objection := objection_to(name):
        raise ValidationError({"name": objection})
    _check_value(value)
    User.objects.locked().get(pk=user.pk)
    _check_room(list(user.variables.exclude(name=name)), value)
    hide_in_logs = hide_in_logs and _can_be_hidden(name, value)  # So that nothing says "hidden" of what will show.
    fields = {"hide_in_logs": hide_in_logs, "value_reference": secret_store.put(value), "updated_at": timezone.now()}
    if replaced := user.variables.filter(name=name).first():
        _retire(replaced)
        return audit.update(replaced, fields, actor=user)
    return audit.create(Variable(user=user, name=name, **fields), actor=user)


@transaction.atomic
def delete_variable(variable: Variable, *, actor: User) -> None:
    User.objects.locked().get(pk=variable.user_id)
    if current := Variable.objects.filter(pk=variable.pk).first():  # It may have another value by now.
        _retire(current)
        audit.delete(current, actor=actor)


@transaction.atomic
def erase(former_values: Iterable[FormerValue]) -> None:
    for former in former_values:
        secret_store.discard(former.value_reference)
        former.delete()


def _can_be_hidden(name: str, value: str) -> bool:
    return len(value) >= (SHORTEST_HIDDEN_SECRET if _NAME_OF_A_SECRET.search(name) else SHORTEST_HIDDEN_VALUE)


def _retire(variable: Variable) -> None:
    if not variable.hide_in_logs:
        secret_store.discard(variable.value_reference)
        return
    FormerValue.objects.create(user_id=variable.user_id, value_reference=variable.value_reference)
    erase(FormerValue.objects.filter(user=variable.user_id)[MAX_VARIABLES_PER_PERSON:])


def _read_environment(user_id: str) -> dict[str, str]:
    references = Variable.objects.filter(user=user_id).values_list("name", "value_reference")
    return {name: secret_store.get(reference) for name, reference in references if not objection_to(name)}


def _readable_values(variables: Iterable[Variable | FormerValue]) -> Iterator[str]:
    for variable in variables:
        with suppress(secret_store.SecretUnreadable):
            yield secret_store.get(variable.value_reference)


def _check_value(value: str) -> None:
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise ValidationError({"value": "A value has to be valid Unicode text."}) from None
    if "\0" in value:
        raise ValidationError({"value": "A value cannot hold a NUL character. Encode binary data as base64."})
    if size > MAX_VALUE_KIB * 1024:
        raise ValidationError({"value": f"A value is at most {MAX_VALUE_KIB} KiB. Keep a larger one in a file."})


def _check_room(others: list[Variable], value: str) -> None:
    if len(others) >= MAX_VARIABLES_PER_PERSON:
        raise LimitReached(f"A person can have {MAX_VARIABLES_PER_PERSON} variables. Delete one first.")
    # Read back, so that the database does not learn even the length of a secret.
    if sum(len(each.encode()) for each in [value, *_readable_values(others)]) > MAX_TOTAL_KIB * 1024:
        raise LimitReached(f"A person's values can take {MAX_TOTAL_KIB} KiB together. Delete a large one first.")
