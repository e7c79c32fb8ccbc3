from rest_framework.routers import SimpleRouter

from apps.notifications.api import inbox, webhooks

router = SimpleRouter(trailing_slash=False)
router.register("notifications", inbox.NotificationViewSet)
router.register("webhooks", webhooks.WebhookViewSet)
router.register("webhook-hosts", webhooks.WebhookHostViewSet)

urlpatterns = router.urls
