from django import template

from apps.fleet import local_sandbox

register = template.Library()
register.simple_tag(local_sandbox.found, name="local_sandbox")
register.simple_tag(local_sandbox.why_members_are_kept_out)
