from django.urls import path

from apps.notifications.views import inbox

urlpatterns = [
    path("inbox/", inbox.inbox, name="inbox"),
    path("inbox/<id:pk>/", inbox.open_notification, name="open_notification"),
    path("inbox/read/", inbox.mark_all_read, name="mark_all_read"),
    path("inbox/settings/", inbox.notification_settings, name="notification_settings"),
    path("webhooks/new/", inbox.new_webhook, name="new_webhook"),
    path("webhooks/<id:pk>/", inbox.webhook, name="webhook"),
    path("webhooks/<id:pk>/delete/", inbox.delete_webhook, name="delete_webhook"),
    path("webhooks/<id:pk>/test/", inbox.send_test, name="test_webhook"),
]
