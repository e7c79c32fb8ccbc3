from rest_framework.routers import SimpleRouter

from apps.health.api import views

router = SimpleRouter(trailing_slash=False)
router.register("devices", views.DeviceViewSet)
router.register("faults", views.FaultViewSet)

urlpatterns = router.urls
