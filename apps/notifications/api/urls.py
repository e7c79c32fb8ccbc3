from rest_framework.routers import SimpleRouter

from apps.notifications.api import views

router = SimpleRouter(trailing_slash=False)
router.register("notifications", views.NotificationViewSet)
router.register("webhooks", views.WebhookViewSet)
router.register("webhook-hosts", views.WebhookHostViewSet)

urlpatterns = router.urls
