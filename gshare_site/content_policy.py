from csp.middleware import CSPMiddleware, PolicyParts
from django.http import HttpRequest, HttpResponseBase

from apps.core.templatetags.ui import FORMS_MAY_LEAVE


class ContentPolicyMiddleware(CSPMiddleware):
    """Lets the forms of a page with `{% forms_may_leave %}` lead to other sites.

    Browsers hold every redirect after a form to `form-action`. Where a provider or someone's own server sends
    a person next cannot be listed.
    """

    def get_policy_parts(
        self, request: HttpRequest, response: HttpResponseBase, report_only: bool = False
    ) -> PolicyParts:
        parts = super().get_policy_parts(request, response, report_only)
        if request.META.get(FORMS_MAY_LEAVE) and not report_only:
            parts.update = {"form-action": ["https:", "http:"]}
        return parts
