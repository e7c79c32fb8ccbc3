"""Images that a person adds for themselves, where a policy allows it and from the registries that an admin allows."""

from collections.abc import Collection
from http import HTTPStatus

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.accounts.workplaces import choices_of
from apps.audit import services as audit
from apps.catalog import references, services
from apps.catalog.models import AllowedRegistry, Image
from apps.catalog.policies import Rulebook, limits_for
from apps.catalog.services import RegistryLogin
from apps.core.errors import Forbidden, InUse, LimitReached, Refusal
from apps.core.wording import counted, listed

OWNERS_FIELDS = {"name", "reference", "cuda_version", "apps"}


class OwnImagesNotAllowed(Refusal):
    code = "own_images_not_allowed"
    status = HTTPStatus.FORBIDDEN


class RegistryNotAllowed(Refusal):
    code = "registry_not_allowed"
    status = HTTPStatus.UNPROCESSABLE_ENTITY


def allowance_of(user: User) -> int:
    """How many they may have: the most that any group they work in allows."""
    return max((limits_for(user, group).max_own_images or 0 for group in choices_of(user)), default=0)


def check_start(image: Image, user: User, group: Group, rules: Rulebook) -> None:
    """Asked at every start, since policies and registries change after an image is added."""
    if not rules.limits_for(user, group).max_own_images:
        raise OwnImagesNotAllowed(
            f"Own images, such as “{image}”, are not allowed in this session's group. Choose one from the catalogue."
        )
    _check_registry(image.reference, rules.allowed_registries)


@transaction.atomic
def add(owner: User, fields: audit.Changes, login: RegistryLogin | None = None) -> Image:
    User.objects.locked().get(pk=owner.pk)
    if not (allowance := allowance_of(owner)):
        raise OwnImagesNotAllowed("No policy lets you add images of your own. Ask a super_admin.")
    if Image.objects.owned_by(owner).count() >= allowance:
        raise LimitReached(f"You can have {counted(allowance, 'image')} of your own. Delete one first.")
    touched = set(_differing(fields, Image()))
    _check_rights(touched, is_owner=True, is_super_admin=owner.is_super_admin)
    _check_values(fields)
    return services.create_image(Image(owner=owner, **fields), login, actor=owner)


@transaction.atomic
def change(image: Image, changes: audit.Changes, login: RegistryLogin | None = None, *, actor: User) -> Image:
    """None keeps the stored login, unless the image moves to another registry."""
    image = _locked(image)
    changes = _differing(changes, image)
    touched = {*changes, *(["reference"] if login else [])}
    _check_rights(touched, is_owner=actor.pk == image.owner_id, is_super_admin=actor.is_super_admin)
    _check_values(changes)
    reference = str(changes.get("reference", image.reference))
    if login is None and references.registry_of(reference) != references.registry_of(image.reference):
        login = RegistryLogin()
    return services.update_image(image, changes, login, actor=actor)


@transaction.atomic
def delete(image: Image, *, actor: User) -> None:
    """Sessions that have it keep a row to point to, without its login. Those that are running go on."""
    image = _locked(image)
    try:
        services.delete_image(image, actor=actor)
    except InUse:
        services.update_image(image, {"deleted_at": timezone.now(), "enabled": False}, RegistryLogin(), actor=actor)
        audit.record("image.delete", image, actor=actor)


def _locked(image: Image) -> Image:
    if current := Image.objects.select_for_update(no_key=True).filter(pk=image.pk, deleted_at=None).first():
        return current
    raise Refusal(f"“{image}” has just been deleted.")


def _differing(fields: audit.Changes, image: Image) -> audit.Changes:
    return {name: value for name, value in fields.items() if value != getattr(image, name)}


def _check_rights(touched: set[str], *, is_owner: bool, is_super_admin: bool) -> None:
    # Not even a super_admin chooses what runs beside someone else's files and secrets.
    if touched & OWNERS_FIELDS and not is_owner:
        raise Forbidden("Only its owner can change an own image. You can disable or delete it.")
    if "is_default" in touched:
        raise ValidationError({"is_default": "A person's own image cannot be the default."})
    if "enabled" in touched and not is_super_admin:
        raise Forbidden("Only a super_admin can disable or enable an image.")


def _check_values(fields: audit.Changes) -> None:
    if "name" in fields and Image.objects.in_catalog().enabled().filter(name__iexact=fields["name"]).exists():
        raise ValidationError({"name": "The catalogue has an image with this name. Choose another."})
    if "reference" in fields:
        _check_registry(str(fields["reference"]), AllowedRegistry.objects.prefixes())


def _check_registry(reference: str, prefixes: Collection[str]) -> None:
    try:
        repository = references.repository_of(reference)
    except ValidationError as error:
        raise ValidationError({"reference": error.messages}) from None
    if not any(references.is_under(repository, prefix) for prefix in prefixes):
        allowed = f"Own images can come from {listed(list(prefixes))}." if prefixes else "None is allowed yet."
        raise RegistryNotAllowed(
            f"{repository} is not in an allowed registry. {allowed} Choose another image, or ask a super_admin."
        )
