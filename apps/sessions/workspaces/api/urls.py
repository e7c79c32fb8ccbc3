from rest_framework.routers import SimpleRouter

from apps.sessions.workspaces.api import volumes

router = SimpleRouter(trailing_slash=False)
router.register("volumes", volumes.VolumeViewSet)

urlpatterns = router.urls
