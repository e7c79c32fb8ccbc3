from rest_framework.routers import SimpleRouter

from apps.monitoring.delivery.api import views

router = SimpleRouter(trailing_slash=False)
router.register("metric-access", views.MetricAccessViewSet)
router.register("delivery-hosts", views.AllowedHostViewSet)

urlpatterns = router.urls
