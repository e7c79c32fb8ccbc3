"""A person's inbox, and where else their notifications go."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import User
from apps.audit.access import get_visible_or_404
from apps.core.edit_forms import keep_changes_of_others
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.core.views.submissions import create_once
from apps.notifications import services
from apps.notifications.models import Topic, Webhook, WebhookHost
from apps.notifications.services import webhook_outbox, webhooks


@signed_in
@require_safe
def inbox(request: SignedInRequest) -> HttpResponse:
    return render(request, "inbox.html", {"notifications": paginate(request, request.user.notifications.all())})


@signed_in
@require_safe
def open_notification(request: SignedInRequest, pk: str) -> HttpResponse:
    notification = get_visible_or_404(request, request.user.notifications.all(), pk)
    services.mark_read(notification, reader=request.user)
    return redirect(notification.path or "inbox")


@signed_in
@require_POST
def mark_all_read(request: SignedInRequest) -> HttpResponse:
    services.mark_all_read(request.user)
    return redirect("inbox")


class TopicsForm(forms.Form):
    topics = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)

    def __init__(self, user: User, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["topics"].choices = [(topic.value, topic.label) for topic in Topic.open_to(user)]  # type: ignore[attr-defined]  # It is the field above.


class WebhookForm(TopicsForm):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, help_text="What receives it, such as “Lab chat”.")
    url = forms.CharField(label="URL", max_length=webhooks.MAX_URL_LENGTH, help_text="It is not shown again.")
    topics = forms.MultipleChoiceField(
        initial=Topic.values, widget=forms.CheckboxSelectMultiple, error_messages={"required": "Choose at least one."}
    )


@signed_in
@require_safe_or_post
def notification_settings(request: SignedInRequest) -> HttpResponse:
    user = request.user
    data = posted(request)
    form = keep_changes_of_others(TopicsForm(user, data, initial={"topics": services.emailed_topics(user)}))
    if form.is_valid():
        services.choose_emailed_topics(user, form.cleaned_data["topics"])
        messages.success(request, "Your choice is saved.")
        return redirect("notification_settings")
    context = {"form": form, "webhooks": user.webhooks.all(), "has_hosts": WebhookHost.objects.exists()}
    return render(request, "notifications/settings.html", context)


@signed_in
@require_safe_or_post
def new_webhook(request: SignedInRequest) -> HttpResponse:
    """The secret goes out in the answer to the POST, because a redirect would need it kept somewhere."""
    form = WebhookForm(request.user, posted(request))
    if form.is_valid():
        with refusal_as_form_error(form):
            pk = create_once(request, lambda: webhooks.create(request.user, **form.cleaned_data).pk)
            webhook = get_visible_or_404(request, request.user.webhooks.all(), pk)
            context = {"webhook": webhook, "secret": webhook_outbox.signing_secret(webhook)}
            return render(request, "notifications/webhook.html", context)
    return render(request, "notifications/new_webhook.html", {"form": form, "hosts": WebhookHost.objects.all()})


@signed_in
@require_safe
def webhook(request: SignedInRequest, pk: str) -> HttpResponse:
    webhook = _webhook(request, pk)
    sent = paginate(request, webhook.messages.select_related("notification"))
    return render(request, "notifications/webhook.html", {"webhook": webhook, "sent": sent})


@signed_in
@require_POST
def send_test(request: SignedInRequest, pk: str) -> HttpResponse:
    with refusal_as_message(request):
        webhooks.send_test(_webhook(request, pk), actor=request.user)
    return redirect("webhook", pk)


@signed_in
@require_safe_or_post
def delete_webhook(request: SignedInRequest, pk: str) -> HttpResponse:
    webhook = _webhook(request, pk)
    if request.method != "POST":
        return render(request, "notifications/delete_webhook.html", {"webhook": webhook})
    webhooks.delete(webhook, actor=request.user)
    messages.success(request, f"“{webhook}” is deleted.")
    return redirect("notification_settings")


def _webhook(request: SignedInRequest, pk: str) -> Webhook:
    return get_visible_or_404(request, Webhook.objects.visible_to(request.user), pk)
