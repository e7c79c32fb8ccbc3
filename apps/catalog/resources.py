"""The devices other than cards that a preset asks for: a count for each extended resource."""

from collections.abc import Mapping

from django.core.exceptions import ValidationError
from django.utils.text import Truncator

from apps.runtimes import resource_names

MAX_RESOURCES_PER_PRESET = 8
MAX_DEVICES_PER_RESOURCE = 1024


def validate_resources(value: object) -> None:
    if not isinstance(value, dict):
        raise ValidationError('Give a count for each resource, such as {"amd.com/nic": 2}.')
    if len(value) > MAX_RESOURCES_PER_PRESET:
        raise ValidationError(f"Give at most {MAX_RESOURCES_PER_PRESET} resources.")
    for name, count in value.items():
        if not resource_names.is_extended(name):
            raise ValidationError(f"“{Truncator(name).chars(80)}” is not an extended resource, such as amd.com/nic.")
        if resource_names.is_for_cards(name):
            raise ValidationError(f"{name} is for GPUs, which a session asks for apart from its preset.")
        if type(count) is not int or not 1 <= count <= MAX_DEVICES_PER_RESOURCE:
            raise ValidationError(f"Give a whole number of {name}, from 1 to {MAX_DEVICES_PER_RESOURCE:,}.")


def describe_resources(resources: Mapping[str, int]) -> list[str]:
    return [f"{count} × {name}" for name, count in sorted(resources.items())]
