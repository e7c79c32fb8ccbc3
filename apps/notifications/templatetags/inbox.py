from django import template

from apps.accounts.models import User

register = template.Library()


@register.filter
def unread_count(user: User) -> int:
    return user.notifications.filter(read_at=None).count()
