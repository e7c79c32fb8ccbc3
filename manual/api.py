"""The routes, from the OpenAPI schema, and a policy's fields under the names that the API gives them."""

from collections import defaultdict
from typing import Any

from django.apps import apps
from django.urls import resolve
from drf_spectacular.generators import SchemaGenerator

from manual.markup import codes, sentence, table

_PREFIX = "/api/v1"
_ANY_ID = "grp_" + "0" * 26
_PAGING = ("after", "limit")
# What a standard action does, by the last word of its operation's id.
_STANDARD = {
    "list": "List them.",
    "create": "Create one.",
    "retrieve": "Show one.",
    "update": "Change one.",
    "destroy": "Delete one.",
}


def routes() -> str:
    schema: dict[str, Any] = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]
    rows: dict[str, list[list[str]]] = defaultdict(list)
    abouts: dict[str, str] = {}
    for path, operations in schema["paths"].items():
        route = path.removeprefix(_PREFIX)
        resource = route.split("/")[1]
        # The first route of a resource is its own view's. Other views may add routes below it.
        about = abouts.setdefault(resource, _view(path).__doc__ or "")
        for method, operation in operations.items():
            # An action with no words of its own repeats its view's, which stand once above the table.
            own = "" if (said := operation.get("description", "")) == about else sentence(said)
            if not own and route in (f"/{resource}", f"/{resource}/{{id}}"):
                own = _STANDARD[operation["operationId"].rsplit("_", 1)[1]]
            rows[resource].append([f"`{method.upper()} {route}`", own, _inputs(operation, schema)])
    parts = []
    for resource, about in abouts.items():
        parts += [f"### `/{resource}`\n", *([f"{sentence(about)}\n"] if about else [])]
        parts.append(table(["Route", "Does", "Takes"], rows[resource]))
    return "\n".join(parts)


def policy_fields() -> str:
    policy = apps.get_model("catalog", "Policy").objects.get(scope="global")
    serializer = _view(f"{_PREFIX}/policies").serializer_class(policy)
    names = {field.source: name for name, field in serializer.fields.items()}
    rows = []
    for field in policy._meta.fields:
        if field.null and not field.is_relation:
            name = names[field.name]
            value = serializer.data[name]
            shown = "Unset" if value is None else f"{float(value):,g}"
            rows.append([f"`{name}`", sentence(str(field.verbose_name)).rstrip("."), shown, str(field.help_text)])
    return table(["Field", "In the admin", "On a new installation", "Note"], rows)


def _view(path: str) -> Any:
    return resolve(path.replace("{id}", _ANY_ID)).func.cls  # type: ignore[attr-defined]  # DRF adds it.


def _inputs(operation: dict[str, Any], schema: dict[str, Any]) -> str:
    parameters = [each["name"] for each in operation.get("parameters", []) if each["in"] == "query"]
    inputs = [f"`?{name}`" for name in parameters if name not in _PAGING]
    for content in list(operation.get("requestBody", {}).get("content", {}).values())[:1]:
        body = schema["components"]["schemas"][content["schema"]["$ref"].rsplit("/", 1)[1]]
        required = body.get("required", [])
        inputs += [f"**{codes([name])}**" if name in required else codes([name]) for name in body.get("properties", {})]
    return ", ".join(inputs)
