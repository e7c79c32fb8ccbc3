from rest_framework.routers import SimpleRouter

from apps.notifications.api import inbox

router = SimpleRouter(trailing_slash=False)
router.register("notifications", inbox.NotificationViewSet)

urlpatterns = router.urls
