"""From YAML that a person wrote to plain data, and back."""

import re
from collections.abc import Hashable
from typing import Any

import yaml
from django.core.exceptions import ValidationError

from apps.core.text import Unparsable, decode, parse_json_or_yaml

MAX_DOCUMENT_BYTES = 256 * 1024
KIND = "MetricAccess"

_FENCE = re.compile(r"^```[a-z]*\r?$", re.MULTILINE)  # Pasted along with an example.


class _Loader(yaml.BaseLoader):
    """Builds only text, lists and dicts, so that `on` or `010` stays as written. Merge keys, which can explode, too."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Hashable, Any]:
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _value in node.value:
            if key.value in seen:
                raise ValidationError(f"Line {key.start_mark.line + 1} repeats the key {key.value[:50]!a}.")
            seen.add(key.value)
        return mapping


def read(raw: str | bytes) -> tuple[str, dict[str, Any]]:
    """Return the name, if any, and the spec. It may be a bare spec, or a resource among others of other kinds."""
    documents = [document for document in _parse(_FENCE.sub("", _checked_text(raw))) if document is not None]
    resources = [document for document in documents if isinstance(document, dict) and "spec" in document]
    if len(documents) > 1 or resources:
        documents = [resource for resource in resources if resource.get("kind", KIND) == KIND]
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise ValidationError(f"Give exactly one {KIND}, or just its spec.")
    if not resources:
        return "", documents[0]
    metadata, spec = documents[0].get("metadata"), documents[0]["spec"] or {}
    if strays := documents[0].keys() - {"apiVersion", "kind", "metadata", "spec", "status"}:
        raise ValidationError(f"{min(map(str, strays))[:50]!a} is outside the spec. Check its indentation.")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    return name if isinstance(name, str) else "", spec


def write(spec: dict[str, Any]) -> str:
    return yaml.safe_dump(spec, sort_keys=False, allow_unicode=True, width=1000)


def _checked_text(raw: str | bytes) -> str:
    data = raw.encode(errors="replace") if isinstance(raw, str) else raw
    if len(data) > MAX_DOCUMENT_BYTES:
        raise ValidationError(f"The YAML is larger than {MAX_DOCUMENT_BYTES // 1024} KiB.")
    if "\ufffd" in (text := decode(data)):  # It could be part of a password.
        raise ValidationError("Save the file as UTF-8.")
    return text


def _parse(text: str) -> list[Any]:
    try:
        return parse_json_or_yaml(text, _Loader)
    except Unparsable as place:
        raise ValidationError(f"This is not valid YAML{place}. Indent with spaces, and quote selectors.") from None
