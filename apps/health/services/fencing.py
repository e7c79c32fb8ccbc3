"""What admins decide about a device."""

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.errors import Refusal
from apps.core.limits import MAX_NOTE_LENGTH
from apps.health.models import DeviceHealth, Fault
from apps.health.services import assessment, faults, history
from apps.health.standing import opinions_on


class NotOneDevice(Refusal):
    code = "not_one_device"


class StillFailing(Refusal):
    code = "still_failing"


@transaction.atomic
def fence(device: DeviceHealth, *, note: str = "", actor: User | None) -> None:
    """Start nothing new on it until an admin returns it. Sessions that have it go on."""
    if device.kind == DeviceHealth.Kind.UNNAMED:
        raise NotOneDevice(f"Nothing tells the {device.name} of {device.node} apart. Cordon the node instead.")
    if len(note) > MAX_NOTE_LENGTH:
        raise ValidationError({"note": f"Give at most {MAX_NOTE_LENGTH} characters."})
    node, devices = assessment.lock(device.node_id)
    device = devices[devices.index(device)]
    fault = faults.open_for(device)
    if (fault.hold, fault.note) != (Fault.Hold.ADMIN, note):
        fault.hold, fault.note, fault.healthy_since, fault.healthy_until = Fault.Hold.ADMIN, note, None, None
        fault.save()
        history.record(device, f"Fenced by {actor or 'an admin'}. {note}".strip())
        audit.record("device.fence", device, actor=actor, after={"fault": fault.pk, "note": note})
    assessment.enforce(node, devices)


@transaction.atomic
def return_to_service(device: DeviceHealth, *, actor: User | None) -> None:
    """Also lifts a cordon that gShare made for it alone."""
    node, devices = assessment.lock(device.node_id)
    device = devices[devices.index(device)]
    if fault := device.fault:
        if complaints := opinions_on(device).complaints:
            raise StillFailing(f"It would be fenced again at once. {complaints[0].reason}")
        faults.close(device, fault, Fault.Outcome.ADMIN, actor=actor)
        assessment.enforce(node, devices)
