from django.urls import include, path
from drf_spectacular.views import SpectacularSwaggerView
from rest_framework.routers import SimpleRouter

from apps.accounts.api import views as accounts
from apps.catalog import api as catalog
from apps.core.api.schema_view import SchemaView
from apps.fleet.api import views as fleet
from apps.health.api import views as health
from apps.metric_delivery import api as metric_delivery
from apps.reports import api as reports
from apps.sessions.api import jobs
from apps.sessions.api import views as sessions
from apps.tenant_metrics.api import team
from apps.tenant_metrics.api import views as tenant_metrics

router = SimpleRouter(trailing_slash=False)
router.register("sessions", reports.SessionViewSet)  # That of `sessions`, with the actions of the apps above it.
router.register("jobs", jobs.JobViewSet)
router.register("offerings", catalog.OfferingViewSet)
router.register("presets", catalog.PresetViewSet)
router.register("images", catalog.ImageViewSet)
router.register("policies", catalog.PolicyViewSet)
router.register("boosts", catalog.BoostViewSet)
router.register("tokens", accounts.TokenViewSet)
router.register("clusters", fleet.ClusterViewSet)
router.register("nodes", fleet.NodeViewSet)
router.register("node-pools", fleet.NodePoolViewSet)
router.register("namespace-bindings", tenant_metrics.NamespaceBindingViewSet)
router.register("metrics-tokens", tenant_metrics.MetricsTokenViewSet)
router.register("metric-backends", tenant_metrics.BackendViewSet)
router.register("devices", health.DeviceViewSet)
router.register("faults", health.FaultViewSet)
router.register("metric-access", metric_delivery.MetricAccessViewSet)
router.register("delivery-hosts", metric_delivery.AllowedHostViewSet)

app_name = "api"
urlpatterns = [
    *router.urls,
    path("", include("apps.credits.api.urls")),
    path("", include("apps.disks.api.urls")),
    path("", include("apps.notifications.api.urls")),
    path("", include("apps.onboarding.api.urls")),
    path("", include("apps.personal.api.urls")),
    path("", include("apps.reports.api.urls")),
    path("", include("apps.signin.api")),
    path("", include("apps.storage.api.urls")),
    path("capacity", sessions.capacity, name="capacity"),
    path("groups/<str:pk>/gpu-usage", team.gpu_usage, name="group-gpu-usage"),
    path("schema", SchemaView.as_view(), name="schema"),
    path("docs", SpectacularSwaggerView.as_view(url_name="api:schema", template_name="api/viewer.html"), name="docs"),
]
