"""The public keys that open a person's sessions."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.errors import LimitReached
from apps.core.limits import MAX_NAME_LENGTH
from apps.notifications.services import notify_of_account
from apps.personal import public_keys
from apps.personal.models import SshKey

MAX_KEYS_PER_PERSON = 20


def authorized_keys(user_id: str) -> list[str]:
    """Each is a type and its base64, with no options and no comment."""
    return list(SshKey.objects.filter(user=user_id).values_list("public_key", flat=True))


@transaction.atomic
def add_key(user: User, *, public_key: str, name: str = "") -> SshKey:
    """Without a name, it takes the key's comment."""
    try:
        public_keys.refuse_private_key(name)
        parsed = public_keys.parse(public_key)
    except ValidationError as error:
        raise ValidationError({"public_key": error.messages}) from None
    User.objects.locked().get(pk=user.pk)
    if same := user.ssh_keys.filter(fingerprint=parsed.fingerprint).first():
        raise ValidationError({"public_key": f"You have already added this key, as “{same}”."})
    if user.ssh_keys.count() >= MAX_KEYS_PER_PERSON:
        raise LimitReached(f"A person can have {MAX_KEYS_PER_PERSON} SSH keys. Delete one first.")
    name = name or "".join(filter(str.isprintable, parsed.comment))[:MAX_NAME_LENGTH].strip() or parsed.key_type
    key = audit.create(SshKey(user=user, name=name, public_key=parsed.line, fingerprint=parsed.fingerprint), actor=user)
    notify_of_account(
        user,
        "An SSH key was added to your account",
        f"“{key}” has the fingerprint {key.fingerprint}. "
        "If you did not add it, delete it, revoke your API tokens and change your password.",
        path=reverse("ssh_keys"),
    )
    return key


def delete_key(key: SshKey, *, actor: User) -> None:
    audit.delete(key, actor=actor)
