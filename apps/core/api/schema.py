from typing import Any

from drf_spectacular import openapi
from drf_spectacular.utils import OpenApiParameter, inline_serializer
from rest_framework import serializers

from apps.core.limits import MAX_IDEMPOTENCY_KEY_LENGTH

_ERROR = inline_serializer(
    "Error",
    {
        "error": inline_serializer(
            "ErrorBody",
            {
                "code": serializers.CharField(),
                "message": serializers.CharField(),
                "details": serializers.DictField(),
                "request_id": serializers.CharField(),
            },
        )
    },
)
_IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    {"type": "string", "minLength": 1, "maxLength": MAX_IDEMPOTENCY_KEY_LENGTH},
    OpenApiParameter.HEADER,
    description="For 24 hours, a repeat with the same key gets the first answer and changes nothing.",
)
_STANDARD_ACTIONS = {
    "list": "List them.",
    "create": "Create one.",
    "retrieve": "Show one.",
    "partial_update": "Change one.",
    "destroy": "Delete one.",
}


def allow_overlaps(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """An object in full is a valid summary of itself too, which `oneOf` would refuse."""
    for schema in result["components"]["schemas"].values():
        if "oneOf" in schema and "discriminator" not in schema:
            schema["anyOf"] = schema.pop("oneOf")
    return result


class AutoSchema(openapi.AutoSchema):
    def get_override_parameters(self) -> list[Any]:
        action = getattr(self.view, "action", "")
        honours_key = action == "create" or hasattr(getattr(self.view, action, None), "honours_idempotency_key")
        return [_IDEMPOTENCY_KEY] if honours_key else []

    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        if operation := super().get_operation(*args, **kwargs):
            content = {"application/json": {"schema": self.resolve_serializer(_ERROR, "response").ref}}
            operation["responses"]["default"] = {"description": "A refusal or a failure.", "content": content}
        return operation

    def _insert_field_validators(self, field: Any, schema: dict[str, Any]) -> None:
        super()._insert_field_validators(field, schema)  # type: ignore[no-untyped-call]
        # It writes "this, or blank" as oneOf, which a blank fails whenever the first alternative allows one too.
        if {"type": "string", "maxLength": 0} in schema.get("oneOf", []):
            schema["anyOf"] = schema.pop("oneOf")

    def get_description(self) -> str:  # type: ignore[override]  # As drf-spectacular has it, not DRF.
        """Only a view's own words: the base classes' are about code."""
        name = getattr(self.view, "action", "")
        own = getattr(self.view, name).__doc__ if hasattr(self.view, name) else None
        return own or type(self.view).__doc__ or _STANDARD_ACTIONS.get(name, "")
