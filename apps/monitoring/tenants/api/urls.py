from django.urls import path
from rest_framework.routers import SimpleRouter

from apps.monitoring.tenants.api import gateway, team, views

router = SimpleRouter(trailing_slash=False)
router.register("namespace-bindings", views.NamespaceBindingViewSet)
router.register("metrics-tokens", views.MetricsTokenViewSet)
router.register("metric-backends", views.BackendViewSet)

urlpatterns = [*router.urls, path("groups/<str:pk>/gpu-usage", team.gpu_usage, name="group-gpu-usage")]
root_urlpatterns = [path("prometheus/<path:path>", gateway.view, name="prometheus")]
