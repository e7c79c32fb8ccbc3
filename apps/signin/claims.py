"""Reading what a provider says about a person. Providers differ, and nothing in it is taken on trust."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from apps.core.limits import MAX_NAME_LENGTH
from apps.signin.models import MAX_CLAIM_LENGTH

MAX_EMAIL_LENGTH = 254
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")  # JSON can carry these, and a database cannot.

Document = Mapping[str, Any]


@dataclass(frozen=True)
class Claims:
    issuer: str
    subject: str
    email: str  # Empty if there is none that can be used.
    is_vouched_for: bool
    name: str
    groups: frozenset[str] | None  # None if the provider could not say.


def read(id_token: Document, userinfo: Document) -> Claims:
    """Raises ValueError if the two do not name one person."""
    # A null in one document must not hide what the other says, or it would end memberships.
    both = {name: value for each in (id_token, userinfo) for name, value in each.items() if value is not None}
    subject = id_token.get("sub")
    if not _is_text(subject) or both["sub"] != subject:
        raise ValueError("The ID token and the user info do not have the same, usable subject.")
    email = _email(userinfo) or _email(id_token)
    name = both.get("name")
    return Claims(
        issuer=id_token["iss"],
        subject=id_token["sub"],
        email=email,
        is_vouched_for=bool(email) and _vouches(*(each for each in (userinfo, id_token) if _email(each) == email)),
        name=" ".join(name.split())[:MAX_NAME_LENGTH] if _is_text(name) and name else "",
        groups=_groups(both),
    )


def _is_text(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= MAX_CLAIM_LENGTH and not _UNSTORABLE.search(value)


def _email(document: Document) -> str:
    email = str(document.get("email")).strip()
    try:
        validate_email(email)
    except ValidationError:
        return ""
    # Django lets a few other letters by, and the Kelvin sign's lower case is the k of someone else's address.
    is_plain = email.rpartition("@")[0].isascii() and email.isascii() == email.lower().isascii()
    return email.lower() if is_plain and _is_text(email) and len(email) <= MAX_EMAIL_LENGTH else ""


def _vouches(*documents: Document) -> bool:
    # Some providers send the word and not the value.
    said = {str(each["email_verified"]).lower() for each in documents if each.get("email_verified") is not None}
    return said == {"true"} if said else settings.OIDC_TRUST_EMAIL


def _groups(document: Document) -> frozenset[str] | None:
    name = settings.OIDC_GROUPS_CLAIM
    match _look_up(document, name):
        case None:
            # Most providers leave out an empty list. Entra leaves out one that is too long, but then says so.
            is_elsewhere = name in (document.get("_claim_names") or {}) or document.get("hasgroups")
            return None if is_elsewhere else frozenset()
        case str(only):
            return frozenset(filter(_is_text, [only]))
        case list(several) if not several or any(isinstance(each, str | int) for each in several):
            return frozenset(filter(_is_text, (str(each) if isinstance(each, int) else each for each in several)))
    return None


def _look_up(document: Document, name: str) -> object:
    """A name with dots is a claim's own, such as a URL, or else a path into one."""
    outer, _, inner = name.partition(".")
    if name not in document and isinstance(document.get(outer), Mapping):
        return _look_up(document[outer], inner)
    return document.get(name)
