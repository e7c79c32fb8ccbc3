from django.urls import path

from apps.notifications.views import channels, inbox

urlpatterns = [
    path("inbox/", inbox.inbox, name="inbox"),
    path("inbox/read/", inbox.mark_all_read, name="mark_all_read"),
    path("inbox/settings/", channels.notification_settings, name="notification_settings"),
    path("webhooks/new/", channels.new_webhook, name="new_webhook"),
    path("webhooks/<id:pk>/", channels.webhook, name="webhook"),
    path("webhooks/<id:pk>/delete/", channels.delete_webhook, name="delete_webhook"),
    path("webhooks/<id:pk>/test/", channels.send_test, name="test_webhook"),
]
