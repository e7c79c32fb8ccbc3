from django.urls import path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerView
from rest_framework.routers import SimpleRouter

from apps.accounts.api import views as accounts
from apps.audit import api as audit
from apps.catalog import api as catalog
from apps.credits import api as credits
from apps.fleet.api import views as fleet
from apps.health.api import views as health
from apps.metric_delivery import api as metric_delivery
from apps.notifications import api as notifications
from apps.reports import api as reports
from apps.sessions.api import views as sessions
from apps.tenant_metrics.api import team
from apps.tenant_metrics.api import views as tenant_metrics

router = SimpleRouter(trailing_slash=False)
router.register("sessions", reports.SessionViewSet)  # That of `sessions`, with the actions of the apps above it.
router.register("wallets", credits.WalletViewSet)
router.register("offerings", catalog.OfferingViewSet)
router.register("presets", catalog.PresetViewSet)
router.register("images", catalog.ImageViewSet)
router.register("policies", catalog.PolicyViewSet)
router.register("boosts", catalog.BoostViewSet)
router.register("users", accounts.UserViewSet)
router.register("organizations", accounts.OrganizationViewSet)
router.register("groups", accounts.GroupViewSet)
router.register("memberships", accounts.MembershipViewSet)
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
router.register("notifications", notifications.NotificationViewSet)
router.register("audit-log", audit.AuditEntryViewSet)

app_name = "api"
urlpatterns = [
    *router.urls,
    path("capacity", sessions.capacity, name="capacity"),
    path("groups/<str:pk>/gpu-usage", team.gpu_usage, name="group-gpu-usage"),
    path("schema", SpectacularAPIView.as_view(), name="schema"),
    path("docs", SpectacularSwaggerView.as_view(url_name="api:schema"), name="docs"),
]
