from django import template

from apps.sessions.lessons import rules

register = template.Library()


@register.simple_tag
def who_pays() -> str:
    return rules.WHO_PAYS
