"""Form fields whose secret survives an error elsewhere in the form.

A browser cannot be sent a chosen file back, and must not be sent a password. So the form that comes back carries the
secret encrypted, as the value of a ticked box. The server stores nothing.
"""

import json
import zlib
from base64 import b64decode, b64encode
from datetime import timedelta
from typing import Any

from django import forms
from django.core.files.uploadedfile import SimpleUploadedFile, UploadedFile
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from apps.core import secret_store

KEPT_FOR = timedelta(hours=1)

_LOST = object()


def _seal(field_name: str, file_name: str, content: bytes) -> str:
    until = (timezone.now() + KEPT_FOR).timestamp()
    parcel = {"kept_for": field_name, "until": until, "name": file_name}
    return secret_store.encrypt(json.dumps(parcel | {"content": b64encode(zlib.compress(content)).decode()}))


def _unseal(field_name: str, sealed: str) -> tuple[str, bytes] | None:
    """Other secrets are encrypted under the same key, so a parcel has to name the field that it is for."""
    try:
        parcel = json.loads(secret_store.decrypt(sealed))
        if parcel["kept_for"] == field_name and parcel["until"] > timezone.now().timestamp():
            return parcel["name"], zlib.decompress(b64decode(parcel["content"]))
    except (secret_store.SecretUnreadable, ValueError, TypeError, KeyError):
        pass
    return None


class _KeepingInput(forms.Widget):
    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        if (given := super().value_from_datadict(data, files, name)) or not (sealed := data.get(f"{name}_kept")):
            return given
        if not (kept := _unseal(name, sealed)):
            return _LOST
        file_name, content = kept
        return SimpleUploadedFile(file_name, content) if file_name else content.decode()

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        empty = super().render(name, None, attrs, renderer)
        if isinstance(value, UploadedFile) and value.size:
            value.seek(0)
            what, sealed = f"“{value.name}”, which you uploaded", _seal(name, str(value.name), value.read())
        elif isinstance(value, str) and value:
            what, sealed = "the one that you typed", _seal(name, "", value.encode())
        else:
            return empty
        box = format_html('<input type="checkbox" name="{}_kept" value="{}" checked>', name, sealed)
        return format_html('<div>{}<label class="kept">{} Use {}</label></div>', empty, box, what)


class _KeepingFileInput(_KeepingInput, forms.FileInput):
    pass


class _KeepingPasswordInput(_KeepingInput, forms.PasswordInput):
    pass


class KeptTextarea(_KeepingInput, forms.Textarea):
    """For a `KeptPasswordField` whose secret has several lines."""


class _KeptField(forms.Field):
    def to_python(self, value: Any) -> Any:
        if value is _LOST:
            raise forms.ValidationError("What you gave earlier is kept for only an hour. Give it again.")
        return super().to_python(value)


class KeptFileField(_KeptField, forms.FileField):
    widget = _KeepingFileInput

    def __init__(self, *, max_bytes: int, **options: Any) -> None:
        super().__init__(**options)
        self.max_bytes = max_bytes

    def validate(self, value: Any) -> None:
        super().validate(value)
        if value and value.size > self.max_bytes:
            raise forms.ValidationError(f"This file is larger than {self.max_bytes // 1024:,} KiB.")

    def bound_data(self, data: Any, initial: Any) -> Any:
        return data if isinstance(data, UploadedFile) and (data.size or 0) <= self.max_bytes else None


class KeptPasswordField(_KeptField, forms.CharField):
    widget = _KeepingPasswordInput({"autocomplete": "new-password"})
