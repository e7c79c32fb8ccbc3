"""The fields of an order that say how, and after what, a job runs."""

from datetime import timedelta
from typing import Any

from django.db.models import Q
from rest_framework import serializers

from apps.core.api.names import MAX_LISTED, choose_from
from apps.core.limits import MAX_JOB_VARIABLES, MAX_JOB_VARIABLES_BYTES
from apps.personal.variable_names import objection_to
from apps.sessions.models import Job, Sweep
from apps.sessions.time_formats import parse_time_limit


class VariableValue(serializers.CharField):
    default_error_messages = {"invalid": 'Give text or a number. For true or false, write "true" or "false".'}

    def __init__(self) -> None:
        super().__init__(allow_blank=True, trim_whitespace=False, max_length=MAX_JOB_VARIABLES_BYTES)


class VariablesField(serializers.DictField):
    """By name, under the rules for a person's own variables."""

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        if isinstance(data, dict):
            if len(data) > MAX_JOB_VARIABLES:
                raise serializers.ValidationError(f"A job has at most {MAX_JOB_VARIABLES} variables.")
            if objection := next(filter(None, map(objection_to, data)), None):
                raise serializers.ValidationError(objection)
        return super().to_internal_value(data)


def check_size_of(variables: dict[str, str]) -> None:
    if len(variables) > MAX_JOB_VARIABLES:
        raise serializers.ValidationError({"env": f"A job has at most {MAX_JOB_VARIABLES} variables."})
    if sum(len(value.encode()) for value in variables.values()) > MAX_JOB_VARIABLES_BYTES:
        most = MAX_JOB_VARIABLES_BYTES // 1024
        raise serializers.ValidationError({"env": f"A job's variables take at most {most} KiB. Use a file for more."})


class TimeLimitField(serializers.CharField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(max_length=40, **kwargs)

    def run_validation(self, data: Any = serializers.empty) -> timedelta | None:
        text = super().run_validation(data)
        return None if text is None else parse_time_limit(text)


class AwaitedField(serializers.CharField):
    """One of the caller's own jobs or sweeps, by id or name."""

    def __init__(self) -> None:
        super().__init__(max_length=200)

    def run_validation(self, data: Any = serializers.empty) -> Job | Sweep:
        key = super().run_validation(data)
        own = Q(session__owner=self.context["request"].user)
        for match in (Q(pk=key), Q(name=key)):
            found: list[Job | Sweep] = [*Job.objects.filter(own, match)[:5], *Sweep.objects.filter(own, match)[:5]]
            if len(found) > 1:
                choices = ", ".join(f"{each.pk} ({each.state})" for each in found)
                raise serializers.ValidationError(f"More than one is called “{key}”. Give an id, such as {choices}.")
            if found:
                return found[0]
        listed = [Sweep.objects.filter(own), Job.objects.filter(own, sweep=None).without_setups()]
        names = dict.fromkeys(name for rows in listed for name in rows.values_list("name", flat=True)[: MAX_LISTED + 1])
        raise serializers.ValidationError(f"You have no job or sweep “{key}”.{choose_from(list(names))}")
