"""The session that a template stands for. Nothing is written."""

from apps.accounts.models import Group, User
from apps.sessions import orders
from apps.sessions.models import Session
from apps.sessions.orders import Size
from apps.sessions.session_templates.models import HeldGroup, SessionTemplate, TemplateSession
from apps.storage import access
from apps.storage.models import Volume


def draft_for(template: SessionTemplate, user: User) -> Session:
    """An unsaved session, to be quoted or created."""
    size = Size.of(template)
    draft = orders.draft_session(
        user,
        name=template.name,
        gpu=size.gpu,
        image=size.image,
        preset=size.preset,
        spot=size.spot,
        group=template.group,
        workspace_gib=template.workspace_gib,
        volumes=volumes_for(template, user),
    )
    draft.is_from_staff = template.owner_id is None
    draft.from_template = TemplateSession(template=template, user=user, revision=template.revision)
    return draft


def volumes_for(template: SessionTemplate, user: User) -> list[Volume]:
    """One that has since been deleted or unshared is left out, so that it locks no class out."""
    volumes = list(template.volumes.all())
    rights = access.rights(user, template.group) if volumes else {}
    return [volume for volume in volumes if volume.pk in rights]


def next_size(link: TemplateSession, template: SessionTemplate, *, is_held: bool) -> Size | None:
    """The template's, unless its owner was free to choose another and the template has not changed since."""
    return Size.of(template) if is_held or link.revision != template.revision else None


def next_start(link: TemplateSession) -> Session:
    """Their resting session as the link would start it, to be quoted."""
    size = next_size(link, link.template, is_held=HeldGroup.holds(link.user, link.template.group))
    return size.given_to(link.session) if size else link.session


def volumes_on_offer(group: Group, *, owner: User | None) -> list[Volume]:
    """What a template can have: what its owner can mount or, for the group's, what every member can."""
    rights = access.rights(owner, group) if owner else access.GroupVolumes(group).rights_of(User(), is_admin=False)
    return list(Volume.objects.with_related().filter(pk__in=rights).order_by("name", "pk"))
