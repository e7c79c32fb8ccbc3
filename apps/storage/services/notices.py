from zoneinfo import ZoneInfo

from apps.accounts.models import User
from apps.accounts.scopes import admins_of
from apps.notifications.models import Notification, Topic
from apps.notifications.services import notify_all
from apps.storage.models import Volume


def managers_of(volume: Volume) -> list[User]:
    return [volume.owner] if volume.owner else list(admins_of(volume.group)) if volume.group else []


def zone_of(volume: Volume) -> ZoneInfo | None:
    """That of its managers."""
    holder = volume.owner or volume.group
    return holder.zone if holder else None


def tell_managers(volume: Volume, news: str, details: str, *, but: User | None = None) -> None:
    tell([manager for manager in managers_of(volume) if manager != but], volume, news, details)


def tell(people: list[User], volume: Volume, news: str, details: str) -> None:
    title, path = f"The volume “{volume}” {news}", volume.get_absolute_url()
    notify_all([Notification(user=user, topic=Topic.STORAGE, title=title, body=details, path=path) for user in people])
