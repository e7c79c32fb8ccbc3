from django import template

from apps.sessions.workspaces import wording

register = template.Library()

register.filter("disk_use", wording.use)
register.filter("disk_news", wording.news)
register.filter("disk_advice", wording.advice)
register.filter("growing_helps", wording.growing_helps)
