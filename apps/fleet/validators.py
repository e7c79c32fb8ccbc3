"""A cluster's settings end up in manifests and URLs, so each is held to its exact form."""

import re

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator

MAX_ANNOTATIONS = 50
MAX_ANNOTATION_LENGTH = 4096
MAX_URLS = 8

_LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_HOST = rf"{_LABEL}(\.{_LABEL})*"
_PORT = "(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?"
_WORD = "[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_KEY = f"({_HOST}/)?{_WORD}"
_TERM = f"(!{_KEY}|{_KEY}(!?=({_WORD})?)?)"
_MATCHER = r'[A-Za-z_][A-Za-z0-9_]*="[^"\\\x00-\x1f\ud800-\udfff]*"'

object_name = RegexValidator(rf"\A{_HOST}\Z", "Give a Kubernetes name: lower case, digits, - and dots.")
namespaced_name = RegexValidator(rf"\A{_LABEL}/{_HOST}\Z", "Give a namespace and a name, as in ingress/wildcard-tls.")
namespace_prefix = RegexValidator(r"\A(?!kube-)[a-z0-9][a-z0-9-]*\Z", "Use lower case, digits and -, but not kube-.")
label_selector = RegexValidator(rf"\A{_TERM}(,{_TERM})*\Z", "Give labels such as pilot=yes,zone!=a, with no spaces.")
session_domain = RegexValidator(
    rf"\A(\*\.)?{_HOST}{_PORT}\Z",
    "Give a lower-case hostname with no scheme or path, such as *.gpu.example.org or gpu.example.org.",
)
url = RegexValidator(
    rf"\Ahttps?://({_HOST}|\[[0-9a-f:]+\]){_PORT}(/[A-Za-z0-9/._~%:-]*)?\Z",
    "Give an http or https URL, with a lower-case host and no login or query.",
)
label_matchers = RegexValidator(rf"\A{_MATCHER}(,{_MATCHER})*\Z", 'Give labels such as cluster="lab",site="north".')
labelled_services = RegexValidator(
    rf"\A{_LABEL}/{_TERM}(,{_TERM})*\Z", "Give a namespace and labels, as in monitoring/app=prometheus."
)


def urls(value: str) -> None:
    if value.count(",") >= MAX_URLS:
        raise ValidationError(f"Give at most {MAX_URLS} URLs.", code="too_many")
    for each in value.split(","):
        url(each.strip())


def url_for_each_node(value: str) -> None:
    url(value.replace("{node}", "node"))


def annotations(value: object) -> None:
    if not isinstance(value, dict) or len(value) > MAX_ANNOTATIONS:
        raise ValidationError(f"Give a JSON object of at most {MAX_ANNOTATIONS} annotations.")
    for key, text in value.items():
        if len(key) > 317 or not re.fullmatch(_KEY, key):
            raise ValidationError(f"{key[:80]!a} is not a valid annotation name.")
        if not (isinstance(text, str) and len(text) <= MAX_ANNOTATION_LENGTH and text.replace("\n", "").isprintable()):
            raise ValidationError(f"The value of {key} must be text of at most {MAX_ANNOTATION_LENGTH} characters.")
