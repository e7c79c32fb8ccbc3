import base64
import json
from dataclasses import dataclass, field
from typing import TypeVar

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse

from apps.accounts.models import User
from apps.audit import services as audit
from apps.catalog import cuda
from apps.catalog.models import Boost, Image, Offering, Policy, Preset
from apps.core import secret_store
from apps.core.errors import InUse
from apps.core.tasks import nudge
from apps.core.wording import format_moment
from apps.notifications.services import notify, notify_super_admins

Chosen = TypeVar("Chosen", Image, Preset)

DOCKER_HUB = "https://index.docker.io/v1/"  # The name under which kubelets look up its credentials.


@dataclass(frozen=True)
class RegistryLogin:
    """What pulls a private image."""

    username: str = ""
    password: str = field(default="", repr=False)


def resize_offering(offering_id: str, memory_mib: int) -> None:
    """For when its cards turn out to have another size than they were first reported with."""
    audit.update(Offering.objects.get(pk=offering_id), {"memory_mib": memory_mib}, actor=None)


def offering_for(gpu_model: str, *, memory_mib: int, simulated: bool) -> Offering:
    """Return the offering for a reported model, making it at the default rate if it is new.

    Where admins set prices, that rate could be far too low, so a new model waits for them.
    """
    if offering := Offering.objects.filter(gpu_model=gpu_model).first():
        return offering
    priced = Offering.objects.filter(simulated=False).exclude(hourly_rate_micros=settings.DEFAULT_GPU_RATE_MICROS)
    offering = Offering(
        gpu_model=gpu_model,
        memory_mib=memory_mib,
        simulated=simulated,
        hourly_rate_micros=settings.DEFAULT_GPU_RATE_MICROS,
        min_cuda_version=cuda.first_release_for(gpu_model),
        enabled=simulated or not priced.exists(),
    )
    offering = audit.create(offering, actor=None)
    if not offering.enabled:
        notify_super_admins(
            f"{offering} needs a price",
            "A cluster has cards of this new model. Nobody can use them until you set its rate and enable it.",
            path=reverse("admin:catalog_offering_change", args=[offering.pk]),
        )
    return offering


@transaction.atomic
def create_choice(choice: Chosen, *, actor: User | None) -> Chosen:
    return _keep_one_default(audit.create(choice, actor=actor), actor)


@transaction.atomic
def update_choice(choice: Chosen, changes: audit.Changes, *, actor: User | None) -> Chosen:
    return _keep_one_default(audit.update(choice, changes, actor=actor), actor)


@transaction.atomic
def create_image(image: Image, login: RegistryLogin | None, *, actor: User | None) -> Image:
    return update_image(create_choice(image, actor=actor), {}, login, actor=actor)


@transaction.atomic
def update_image(image: Image, changes: audit.Changes, login: RegistryLogin | None, *, actor: User | None) -> Image:
    """None keeps the stored login, and an empty one drops it."""
    image = update_choice(image, changes, actor=actor)
    if login is None:
        return image
    if bool(login.username) != bool(login.password):
        raise ValidationError("Give both a registry username and a password, or neither.")
    secret_store.discard(image.credentials_reference)
    reference = secret_store.put(_docker_config(image.reference, login)) if login.username else ""
    return audit.update(image, {"credentials_reference": reference}, actor=actor)


@transaction.atomic
def delete_image(image: Image, *, actor: User | None) -> None:
    audit.delete(image, actor=actor)
    secret_store.discard(image.credentials_reference)


def registry_credentials(image: Image) -> str:
    return secret_store.get(image.credentials_reference) if image.has_credentials else ""


def update_policy(policy: Policy, changes: audit.Changes, *, actor: User | None) -> Policy:
    if changes.get("scope", policy.scope) != policy.scope:
        raise ValidationError({"scope": "A policy keeps its scope. Make another one instead."})
    return audit.update(policy, changes, actor=actor)


def delete_policy(policy: Policy, *, actor: User | None) -> None:
    if policy.scope == Policy.Scope.GLOBAL:
        raise InUse("The global policy cannot be deleted. Empty its fields to lift its limits.")
    audit.delete(policy, actor=actor)


@transaction.atomic
def create_boost(boost: Boost, *, actor: User | None) -> Boost:
    return _announce(audit.create(boost, actor=actor))


@transaction.atomic
def update_boost(boost: Boost, changes: audit.Changes, *, actor: User | None) -> Boost:
    if changes.get("user", boost.user) != boost.user:
        raise ValidationError({"user": "A boost keeps its person. Make another one instead."})
    return _announce(audit.update(boost, changes, actor=actor)) if changes else boost


def _announce(boost: Boost) -> Boost:
    until = format_moment(boost.expires_at, boost.user.zone)
    notify(boost.user, f"You have a boost until {until}", f"{boost.summary}. {boost.note}")
    nudge("place_queued")
    return boost


def _keep_one_default(choice: Chosen, actor: User | None) -> Chosen:
    if choice.is_default:
        for other in type(choice).objects.filter(is_default=True).exclude(pk=choice.pk):
            audit.update(other, {"is_default": False}, actor=actor)
    return choice


def _docker_config(image_reference: str, login: RegistryLogin) -> str:
    host, slash, _ = image_reference.partition("/")
    names_a_registry = slash and ("." in host or ":" in host or host == "localhost") and host != "docker.io"
    entry = {"auth": base64.b64encode(f"{login.username}:{login.password}".encode()).decode()}
    return json.dumps({"auths": {host if names_a_registry else DOCKER_HUB: entry}})
