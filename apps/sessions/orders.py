"""Turning what someone asks for into a draft of a session."""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Self

from django.core.exceptions import ValidationError

from apps.accounts.models import Group, User
from apps.accounts.workplaces import default_group
from apps.catalog.models import Image, Offering, Preset
from apps.catalog.policies import limits_for
from apps.core.errors import Refusal
from apps.core.limits import MAX_CARDS_PER_SESSION, MAX_MODELS_PER_SESSION
from apps.fleet.models import Cluster
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.models import SavedSize, Session
from apps.sessions.workspaces import storage_checks
from apps.storage.models import Volume

if TYPE_CHECKING:
    from apps.sessions.session_templates.models import SessionTemplate

DEFAULT_WORKSPACE_GIB = 10
SMALLEST_SHARE = Decimal("0.01")  # HAMi counts cores in whole percent, and 0 means no limit.
# HAMi counts a program's CUDA context against its share, and on large cards that alone takes about 500 MiB.
SMALLEST_SHARE_MIB = 768


class NotOffered(Refusal):
    code = "not_offered"


@dataclass(frozen=True)
class GpuOrder:
    offerings: tuple[Offering, ...]  # Any one of them will do.
    count: int = 1
    memory_milli: int = WHOLE_CARD
    cores_milli: int = WHOLE_CARD
    is_any_model: bool = field(default=False, compare=False, kw_only=True)  # Its owner named none.

    @classmethod
    def whole_cards(cls, offerings: Iterable[Offering], count: int) -> Self:
        if not 1 <= count <= MAX_CARDS_PER_SESSION:
            raise ValidationError(f"A session takes 1 to {MAX_CARDS_PER_SESSION} whole cards.")
        return cls(_distinct(offerings), count)

    @classmethod
    def share(cls, offerings: Iterable[Offering], share: Decimal, core_share: Decimal | None = None) -> Self:
        """Shares are rounded down to thousandths, so three thirds fit on a card."""
        shares = [share, share if core_share is None else core_share]
        if not all(SMALLEST_SHARE <= part <= 1 for part in shares):
            raise ValidationError(f"A share of a card is from {SMALLEST_SHARE} to 1.")
        order = cls(_distinct(offerings), 1, *(int(part * WHOLE_CARD) for part in shares))
        smallest = min(order.offerings, key=lambda offering: offering.memory_mib)
        memory_mib = smallest.memory_mib * order.memory_milli // WHOLE_CARD
        if memory_mib < min(SMALLEST_SHARE_MIB, smallest.memory_mib):
            least = (
                Decimal(min(math.ceil(SMALLEST_SHARE_MIB * WHOLE_CARD / smallest.memory_mib), WHOLE_CARD)) / WHOLE_CARD
            )
            raise ValidationError(
                f"That share of {smallest} is {memory_mib} MiB, and CUDA needs {SMALLEST_SHARE_MIB} MiB to be of use. "
                f"Ask for at least {least:.1%} of the card, which is a share of {least}."
            )
        return order


@dataclass(frozen=True)
class Size:
    """What may differ from one run of a session to the next. The image is here because a GPU may need another."""

    gpu: GpuOrder | None
    preset: Preset
    image: Image
    spot: bool = False

    COLUMNS = ("offering", "gpu_count", "gpu_memory_milli", "gpu_cores_milli", "preset", "image", "spot", "gpu_later")

    @classmethod
    def of(cls, session: "Session | SavedSize | SessionTemplate") -> Self:
        gpu = GpuOrder(tuple(session.offerings), session.gpu_count, session.gpu_memory_milli, session.gpu_cores_milli)
        return cls(gpu if session.offering else None, session.preset, session.image, session.spot)

    @classmethod
    def usable_by(cls, session: Session) -> Self:
        """Its size, without the models that it can no longer get."""
        size, usable = cls.of(session), tuple(session.usable_offerings)
        return replace(size, gpu=replace(size.gpu, offerings=usable)) if size.gpu and usable else size

    def given_to(self, session: Session) -> Session:
        """An unsaved copy of the session, at this size."""
        gpu, session = self.gpu or GpuOrder((), 0, 0, 0), copy(session)
        session.kept_gpu_rate_micros = session.kept_preset_rate_micros = None  # They were for another size.
        session.gpu_later |= session.offering is not None  # One that gives up its GPU may well want it back.
        session.offerings, session.offering = list(gpu.offerings), next(iter(gpu.offerings), None)
        session.gpu_count, session.gpu_memory_milli = gpu.count, gpu.memory_milli
        session.gpu_cores_milli, session.preset, session.image = gpu.cores_milli, self.preset, self.image
        session.spot = self.spot
        return session


def _distinct(offerings: Iterable[Offering]) -> tuple[Offering, ...]:
    """Their order means nothing, so equal choices give equal orders."""
    distinct = tuple(sorted(set(offerings), key=str))
    if not 1 <= len(distinct) <= MAX_MODELS_PER_SESSION:
        raise ValidationError(f"Choose 1 to {MAX_MODELS_PER_SESSION} GPU models.")
    return distinct


def _group_of_own_volumes(owner: User, volumes: Sequence[Volume]) -> Group | None:
    """Before their first session, it is the only place that they have chosen."""
    homes = {volume.group for volume in volumes if volume.owner_id == owner.pk}
    return homes.pop() if len(homes) == 1 and not owner.sessions.exists() else None


def draft_session(
    owner: User,
    *,
    name: str = "",
    gpu: GpuOrder | None = None,
    image: Image | None = None,
    preset: Preset | None = None,
    group: Group | None = None,
    cluster: Cluster | None = None,
    workspace_gib: int | None = None,
    gpu_later: bool = False,
    spot: bool = False,
    volumes: Sequence[Volume] = (),
) -> Session:
    """Fill in the defaults and return an unsaved session, to be quoted or created."""
    image = image or Image.objects.in_catalog().enabled().first()
    preset = preset or Preset.objects.enabled().first()
    if image is None or preset is None:
        raise NotOffered("The catalogue has no enabled image or no enabled preset. An admin has to add one.")
    # An unsaved group stands for their own, which they are about to get.
    group = group or _group_of_own_volumes(owner, volumes) or default_group(owner)
    if workspace_gib is None:
        cap = limits_for(owner, group).max_workspace_gib
        workspace_gib = min(DEFAULT_WORKSPACE_GIB, cap or DEFAULT_WORKSPACE_GIB)
    session = Session(name=name, owner=owner, group=group, cluster=cluster, workspace_gib=workspace_gib)
    session.cluster_was_chosen, session.gpu_later = cluster is not None, gpu_later
    session.keeps_next_model = bool(gpu and gpu.is_any_model)
    storage_checks.ask_for(session, volumes)
    return Size(gpu, preset, image, spot).given_to(session)
