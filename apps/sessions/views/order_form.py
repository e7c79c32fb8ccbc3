"""The forms behind "New session" and "Change size"."""

from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple, cast

from django import forms
from django.db.models import Q
from django.http import QueryDict

from apps.accounts import workplaces
from apps.accounts.models import Group, User
from apps.catalog.models import Image, Offering, Preset
from apps.core.limits import MAX_CARDS_PER_SESSION, MAX_MODELS_PER_SESSION, MAX_NAME_LENGTH, MAX_WORKSPACE_GIB
from apps.fleet.models import Cluster
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.bookings.models import Booking
from apps.sessions.capacity import Availability
from apps.sessions.models import Session
from apps.sessions.orders import SMALLEST_SHARE, GpuOrder, Size, draft_session
from apps.sessions.views.spot_field import spot_field
from apps.sessions.workspaces import volume_paths
from apps.storage import access
from apps.storage.limits import MAX_VOLUMES_PER_SESSION
from apps.storage.models import Volume

SHARES = {"0.125": "1/8", "0.25": "1/4", "0.5": "1/2", "0.75": "3/4"}
SUGGESTED_SHARE = "0.25"
CUSTOM_SHARE = "custom"

_GPU_FIELDS = {"offering", "share", "percent", "count"}


class Offer(NamedTuple):
    group: Group
    writable: bool
    folder: str


class VolumesField(forms.MultipleChoiceField):
    """A tick for each volume that a person can mount in a session of one of these groups."""

    def __init__(self, user: User, groups: Iterable[Group], session: Session | None = None) -> None:
        offers, cluster = access.mountable(user, groups), session.cluster if session else None
        offers = {volume: groups for volume, groups in offers.items() if cluster in (None, volume.cluster)}
        if session:
            own = volume_paths.in_session(session)
            folders = {volume: {session.group: own.get(volume.pk, volume.folder)} for volume in offers}
        else:
            folders = volume_paths.in_new_sessions(user, offers)
        self.offers = {
            volume: [Offer(group, writable, folders[volume][group]) for group, writable in groups.items()]
            for volume, groups in offers.items()
        }
        super().__init__(
            label="Volumes",
            choices=[(volume.pk, volume.name) for volume in self.offers],
            required=False,
            error_messages={"invalid_choice": "One of these is no longer yours to mount."},
        )

    def clean(self, value: Any) -> list[Volume]:
        ticked = set(super().clean(value))
        if len(ticked) > MAX_VOLUMES_PER_SESSION:
            raise forms.ValidationError(f"Tick at most {MAX_VOLUMES_PER_SESSION}.")
        return [volume for volume in self.offers if volume.pk in ticked]


class ImageField(forms.ModelChoiceField[Image]):
    default_error_messages = {"invalid_choice": "That image is no longer available. Choose another."}

    def label_from_instance(self, obj: Image) -> str:
        return f"{obj} (yours)" if obj.owner_id else str(obj)

    def offer_to(self, user: User, *, current_id: str | None = None) -> None:
        """Leaves out those that only run jobs, unless the session already has it."""
        self.queryset = Image.objects.choosable_by(user).enabled().filter(~Q(apps=[]) | Q(pk=current_id))


class SizeForm(forms.Form):
    """Always bound, to the person's answers or else to suggestions, so that there is always a price to show."""

    gpu = forms.ChoiceField(
        label="GPU",
        choices={"none": "No GPU", "share": "Share of a card", "cards": "Whole cards"},
        widget=forms.RadioSelect,
    )
    offering = forms.ModelMultipleChoiceField(
        Offering.objects.enabled(), label="Model", error_messages={"required": "Tick at least one."}
    )
    share = forms.ChoiceField(choices={**SHARES, CUSTOM_SHARE: "Custom"}, widget=forms.RadioSelect)
    percent = forms.DecimalField(
        label="Percent of a card", min_value=int(SMALLEST_SHARE * 100), max_value=100, decimal_places=1
    )
    count = forms.TypedChoiceField(
        label="Cards",
        coerce=int,
        choices=[(count, str(count)) for count in range(1, MAX_CARDS_PER_SESSION + 1)],
        widget=forms.RadioSelect,
    )
    preset = forms.ModelChoiceField(
        Preset.objects.enabled(), label="CPU and memory", required=False, empty_label=None, widget=forms.RadioSelect
    )
    image = ImageField(Image.objects.in_catalog().enabled(), required=False, empty_label=None)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["spot"] = spot_field()

    def clean(self) -> None:
        # The page hides the GPU fields that do not apply, so whatever was left in them must not count.
        for name in _GPU_FIELDS - self._gpu_fields_in_use():
            self.errors.pop(name, None)
        if self.cleaned_data.get("gpu") == "share" and not self.errors.keys() & _GPU_FIELDS:
            try:
                self.gpu_order()
            except forms.ValidationError as error:
                self.add_error("percent" if self.cleaned_data["share"] == CUSTOM_SHARE else "share", error)

    def clean_offering(self) -> list[Offering]:
        if len(offerings := list(self.cleaned_data["offering"])) > MAX_MODELS_PER_SESSION:
            raise forms.ValidationError(f"Tick at most {MAX_MODELS_PER_SESSION}.")
        return offerings

    def can_be_priced(self) -> bool:
        return self.errors.keys() <= {"name", "__all__"}

    def gpu_order(self) -> GpuOrder | None:
        answers = self.cleaned_data
        if answers["gpu"] == "cards":
            return GpuOrder.whole_cards(answers["offering"], answers["count"])
        if answers["gpu"] == "share":
            share = answers["percent"] / 100 if answers["share"] == CUSTOM_SHARE else Decimal(answers["share"])
            return GpuOrder.share(answers["offering"], share)
        return None

    def memory_by_share(self) -> dict[str, int]:
        """The least MiB that each ready-made share gives on the chosen models."""
        memory_mib = min((offering.memory_mib for offering in self.cleaned_data.get("offering", ())), default=0)
        return {share: int(memory_mib * Decimal(share)) for share in SHARES}

    def _gpu_fields_in_use(self) -> set[str]:
        match self.cleaned_data:
            case {"gpu": "cards"}:
                return {"offering", "count"}
            case {"gpu": "share", "share": share} if share == CUSTOM_SHARE:
                return {"offering", "percent"}
            case {"gpu": "share"}:
                return {"offering", "share"}
        return set()


class ResizeForm(SizeForm):
    # The API can give memory and cores different shares. The page shows the larger, and keeps both while it stays.
    memory_milli = forms.IntegerField(required=False, min_value=10, max_value=WHOLE_CARD, widget=forms.HiddenInput)
    cores_milli = forms.IntegerField(required=False, min_value=10, max_value=WHOLE_CARD, widget=forms.HiddenInput)

    def __init__(self, *args: Any, session: Session | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if session:
            cast(ImageField, self.fields["image"]).offer_to(session.owner, current_id=session.image_id)

    def size_for(self, session: Session) -> Size:
        answers, gpu = self.cleaned_data, self.gpu_order()
        memory_milli, cores_milli = answers["memory_milli"], answers["cores_milli"]
        if gpu and answers["gpu"] == "share" and memory_milli and cores_milli:
            is_unchanged = gpu.memory_milli == max(memory_milli, cores_milli)
            gpu = replace(gpu, memory_milli=memory_milli, cores_milli=cores_milli) if is_unchanged else gpu
        return Size(gpu, answers["preset"] or session.preset, answers["image"] or session.image, answers["spot"])


class OrderForm(SizeForm):
    name = forms.CharField(max_length=MAX_NAME_LENGTH)
    gpu_later = forms.BooleanField(
        label="I may want a GPU later, so keep its files where there are cards", required=False
    )
    workspace_gib = forms.IntegerField(
        label="Workspace (GiB)",
        help_text="Your home folder, kept while paused.",
        required=False,
        min_value=1,
        max_value=MAX_WORKSPACE_GIB,
    )
    group = forms.ChoiceField(
        help_text="Its limits apply, and its admins can see and stop the session.",
        error_messages={"required": "Choose one."},
    )
    cluster = forms.ModelChoiceField(Cluster.objects.none(), required=False, empty_label="Any that has room")

    def __init__(self, answers: QueryDict | dict[str, Any], *, user: User) -> None:
        super().__init__(answers)
        self.user = user
        cast(ImageField, self.fields["image"]).offer_to(user)
        self._offer_groups()
        if (clusters := Cluster.objects.visible_to(user)).count() > 1:
            cast("forms.ModelChoiceField[Cluster]", self.fields["cluster"]).queryset = clusters
        else:
            del self.fields["cluster"]
        self.fields["volumes"] = VolumesField(user, user.working_groups())

    def _offer_groups(self) -> None:
        self.groups = {workplaces.key_of(group): group for group in workplaces.choices_of(self.user)}
        self.usual_group = _usual_group(self.user)
        if self.usual_group and len(self.groups) <= 1 and self.data.get("group") in (None, "", *self.groups):
            del self.fields["group"]
            return
        field = cast(forms.ChoiceField, self.fields["group"])
        field.required = self.usual_group is None
        choices = [(key, workplaces.label_of(group)) for key, group in self.groups.items()]
        # Without a blank, a browser would select the first.
        field.choices = choices if self.data.get("group") in self.groups else [("", "Choose a group"), *choices]

    def clean_group(self) -> Group | None:
        return self.groups.get(self.cleaned_data["group"], self.usual_group)

    def draft(self) -> Session:
        answers = {name: value for name, value in self.cleaned_data.items() if name not in {"gpu", *_GPU_FIELDS}}
        answers["gpu_later"] &= self.cleaned_data["gpu"] == "none"  # Otherwise it is hidden.
        return draft_session(self.user, gpu=self.gpu_order(), **answers)


def size_answers(size: Size) -> dict[str, Any]:
    """What a form is given to describe this size."""
    answers: dict[str, Any] = {"gpu": "none", "share": SUGGESTED_SHARE, "percent": 10, "count": 1}
    if gpu := size.gpu:
        answers |= {"gpu": "cards", "count": gpu.count, "offering": [offering.pk for offering in gpu.offerings]}
    if gpu and min(gpu.memory_milli, gpu.cores_milli) < WHOLE_CARD:
        share = Decimal(max(gpu.memory_milli, gpu.cores_milli)) / WHOLE_CARD
        answers |= {"gpu": "share", "memory_milli": gpu.memory_milli, "cores_milli": gpu.cores_milli}
        answers |= {"share": str(share) if str(share) in SHARES else CUSTOM_SHARE, "percent": f"{share * 100:.1f}"}
    return answers | {"preset": size.preset.pk, "image": size.image.pk, "spot": size.spot}


def options_over(limit_milli: int | None) -> set[str | int]:
    """The values of the GPU options that this limit refuses, even while nothing else runs."""
    if limit_milli is None:
        return set()
    least_cards: dict[str | int, Decimal] = {"share": SMALLEST_SHARE, CUSTOM_SHARE: SMALLEST_SHARE, "cards": Decimal(1)}
    least_cards.update((share, Decimal(share)) for share in SHARES)
    least_cards.update((count, Decimal(count)) for count in range(1, MAX_CARDS_PER_SESSION + 1))
    return {option for option, cards in least_cards.items() if cards * WHOLE_CARD > limit_milli}


def hidden_form(size: Size) -> ResizeForm:
    """For a button that asks for one size. A page has several, so their fields get no ids."""
    return ResizeForm(initial=size_answers(size), auto_id=False)


def suggested_offering(capacity: list[Availability]) -> list[str]:
    """The cheapest model that has room for the suggested share, if there is any model."""
    wanted_milli = Decimal(SUGGESTED_SHARE) * WHOLE_CARD
    best_first = sorted(
        capacity,
        key=lambda free: (free.largest_share_milli < wanted_milli, free.offering.hourly_rate_micros),
    )
    return [free.offering.pk for free in best_first[:1]]


def suggested_answers(user: User, capacity: list[Availability]) -> dict[str, Any]:
    """A quarter of a card, or a seat in a booking that is open to them, and the domain's defaults for the rest."""
    booking = Booking.objects.open_to(user).with_related().order_by("-starts_at").first()
    group = booking.group if booking else _usual_group(user)
    draft = draft_session(user, group=group or Group())
    answers = size_answers(Size.of(draft)) | {
        "name": f"Session {user.sessions.filter(is_throwaway=False).count() + 1}",
        "gpu": "share" if capacity else "none",
        "offering": suggested_offering(capacity),
        "workspace_gib": draft.workspace_gib,
        "group": workplaces.key_of(group) if group and not user.is_only_a_guest else "",
    }
    if booking:
        gpu = GpuOrder((booking.offering,), booking.gpu_count, booking.gpu_memory_milli, booking.gpu_cores_milli)
        answers |= size_answers(replace(Size.of(draft), gpu=gpu, preset=booking.preset))
    return answers


def _usual_group(user: User) -> Group | None:
    try:
        return workplaces.default_group(user)
    except workplaces.GroupNeeded:
        return None
