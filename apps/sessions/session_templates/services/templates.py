"""Saving, changing, copying and deleting templates, and holding a group to its own."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts.models import Group, User
from apps.accounts.services import personal_group
from apps.audit import services as audit
from apps.catalog.policies import limits_for
from apps.core.errors import Forbidden, LimitReached
from apps.core.limits import MAX_JOB_VARIABLES, MAX_JOB_VARIABLES_BYTES
from apps.core.tasks import nudge
from apps.fleet.services import inventory
from apps.personal.variable_names import objection_to
from apps.sessions.models import Session
from apps.sessions.orders import DEFAULT_WORKSPACE_GIB, Size
from apps.sessions.session_templates import drafts
from apps.sessions.session_templates.limits import MAX_TEMPLATES
from apps.sessions.session_templates.models import TERMS, HeldGroup, SessionTemplate, StarterFiles
from apps.storage.models import Volume

_PLAIN_FIELDS = ("name", "description", "workspace_gib", "variables", "setup_command", *TERMS)


@transaction.atomic
def create(
    group: Group, size: Size, *, actor: User, is_own: bool = False, volumes: Sequence[Volume] = (), **fields: Any
) -> SessionTemplate:
    """`fields` are the template's other columns."""
    if group._state.adding and actor.may_get_own_group():
        group = personal_group(actor)
    template = SessionTemplate(group=group, owner=actor if is_own or group.personal_for_id else None)
    if template.owner is None:
        actor.check_administers(group)
    elif group._state.adding or not actor.may_work_in(group):
        raise Forbidden("Only a group's members can keep a template in it.")
    elif HeldGroup.holds(actor, group):
        raise Forbidden(f"{group} is held to its own templates, so its members cannot keep others in it.")
    cap = limits_for(actor, group).max_workspace_gib or DEFAULT_WORKSPACE_GIB
    fields["workspace_gib"] = fields.get("workspace_gib") or min(DEFAULT_WORKSPACE_GIB, cap)
    return _add(template, size, volumes, fields, actor=actor)


@transaction.atomic
def update(
    template: SessionTemplate,
    *,
    actor: User,
    size: Size | None = None,
    volumes: Sequence[Volume] | None = None,
    **fields: Any,
) -> SessionTemplate:
    """Sessions that run are left alone. A term that is turned off ends at once, and has to be seen anew."""
    check_changes(actor, template)
    inventory.lock_fleet()  # So that nobody opens half of the change.
    template = SessionTemplate.objects.locked().get(pk=template.pk)
    before, kept_size, kept_volumes = _described(template), Size.of(template), list(template.volumes.all())
    kept_variables = template.variables
    size, volumes = size or kept_size, kept_volumes if volumes is None else volumes
    if size != kept_size or set(volumes) - set(kept_volumes):
        template.revision += 1
    _save(template, size, volumes, fields)
    if ended := {term: False for term in TERMS if not getattr(template, term)}:
        template.sessions.update(**ended)
    after = _described(template)
    has_new_values = template.variables != kept_variables
    changed = [name for name in after if after[name] != before[name] or (name == "variables" and has_new_values)]
    if changed:
        before, after = ({name: each[name] for name in changed} for each in (before, after))
        audit.record("template.update", template, actor=actor, before=before, after=after, scope=template.owner)
    return template


@transaction.atomic
def copy_to(template: SessionTemplate, group: Group, *, actor: User | None) -> SessionTemplate:
    """With its starter files, and without its sessions or any volume that is not shared with the whole of `group`."""
    if actor:
        check_changes(actor, template)
        actor.check_administers(group)
    fields = {name: getattr(template, name) for name in _PLAIN_FIELDS}
    volumes = set(template.volumes.all()) & set(drafts.volumes_on_offer(group, owner=None))
    twin = _add(SessionTemplate(group=group), Size.of(template), list(volumes), fields, actor=actor)
    if files := StarterFiles.objects.filter(template=template).first():
        files = copy(files)
        files.template, files.fetch_lease_until = twin, None
        files.save(force_insert=True)
    return twin


@transaction.atomic
def delete(template: SessionTemplate, *, actor: User) -> None:
    """Its sessions stay, as their owners' own."""
    check_changes(actor, template)
    inventory.lock_fleet()
    audit.record("template.delete", template, actor=actor, before=_described(template), scope=template.owner)
    template.delete()


@transaction.atomic
def hold_to_templates(group: Group, is_held: bool, *, actor: User | None) -> None:
    """Work that runs goes on. Whatever else its members have no longer starts, and keeps its files."""
    if actor:
        actor.check_administers(group)
    inventory.lock_fleet()
    if is_held == (row := HeldGroup.objects.filter(group=group)).exists():
        return
    if is_held:
        HeldGroup.objects.create(group=group)
    else:
        row.delete()
    audit.record(
        "group.update",
        group,
        actor=actor,
        before={"held_to_templates": not is_held},
        after={"held_to_templates": is_held},
    )
    nudge("place_queued")


def check_changes(user: User, template: SessionTemplate) -> None:
    if not template.may_be_changed_by(user):
        who = "its owner" if template.owner_id else f"an admin of {template.group}"
        raise Forbidden(f"Only {who} can change “{template}”.")


def _add(
    template: SessionTemplate, size: Size, volumes: Sequence[Volume], fields: Mapping[str, Any], *, actor: User | None
) -> SessionTemplate:
    inventory.lock_fleet()
    template.group.check_not_archived()
    if SessionTemplate.objects.filter(group=template.group, owner=template.owner).count() >= MAX_TEMPLATES:
        raise LimitReached(f"There can be {MAX_TEMPLATES} templates here. Delete one first.")
    _save(template, size, volumes, fields)
    audit.record("template.create", template, actor=actor, after=_described(template), scope=template.owner)
    return template


def _save(template: SessionTemplate, size: Size, volumes: Sequence[Volume], fields: Mapping[str, Any]) -> None:
    sized = size.given_to(Session())
    for name in {*Size.COLUMNS} - {"gpu_later"}:
        setattr(template, name, getattr(sized, name))
    for name, value in fields.items():
        setattr(template, name, value)
    template.offerings = sized.offerings
    template.setup_command = template.setup_command.replace("\r\n", "\n")  # As browsers send it.
    _check_image(template)
    _check_variables(template.variables)
    _check_volumes(template, volumes)
    template.full_clean()
    template.save()
    template.other_offerings.set(sized.offerings[1:])
    template.volumes.set(volumes)


def _check_image(template: SessionTemplate) -> None:
    if template.image.owner_id not in (None, template.owner_id):
        raise ValidationError({"image": "Nobody else can run a person's own image. Choose one of the catalogue's."})
    if not template.image.apps:
        raise ValidationError({"image": f"“{template.image}” has no JupyterLab, so it can only run jobs."})


def _check_variables(variables: Mapping[str, str]) -> None:
    if objection := next(filter(None, map(objection_to, variables)), None):
        raise ValidationError({"variables": objection})
    if any(character in value for value in variables.values() for character in "\r\n\0"):
        raise ValidationError({"variables": "A value is one line. Hand out a longer text as a file."})
    size_bytes = sum(len(value.encode()) for value in variables.values())
    if len(variables) > MAX_JOB_VARIABLES or size_bytes > MAX_JOB_VARIABLES_BYTES:
        most = f"{MAX_JOB_VARIABLES} variables, which take at most {MAX_JOB_VARIABLES_BYTES // 1024} KiB"
        raise ValidationError({"variables": f"A template has at most {most}."})


def _check_volumes(template: SessionTemplate, volumes: Sequence[Volume]) -> None:
    kept = set() if template._state.adding else set(template.volumes.all())
    for volume in set(volumes) - kept - set(drafts.volumes_on_offer(template.group, owner=template.owner)):
        advice = "You cannot mount it in" if template.owner else "First share it with the whole of"
        raise ValidationError({"volumes": f"“{volume}” cannot be in this template. {advice} {template.group}."})
    if len({volume.cluster_id for volume in volumes}) > 1:
        raise ValidationError({"volumes": "A session's volumes have to be on one cluster."})


def _described(template: SessionTemplate) -> dict[str, object]:
    """A value or a command may hold a key, so the log has only the variables' names and the command's digest."""
    return {name: getattr(template, name) for name in _PLAIN_FIELDS} | {
        "size": template.size_summary,
        "image": str(template.image),
        "volumes": sorted(template.volumes.values_list("name", flat=True)),
        "variables": sorted(template.variables),
        "setup_command": template.setup_digest[:12],
    }
