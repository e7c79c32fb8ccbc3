from django.apps import AppConfig
from django.db.models.signals import post_delete, post_save

# What a caller's scope is made from.
_SCOPE_MODELS = [
    *("accounts.User", "accounts.ApiToken", "accounts.Group", "accounts.Membership", "fleet.Cluster"),
    *("tenant_metrics.MetricsToken", "tenant_metrics.NamespaceBinding"),
]


class TenantMetricsConfig(AppConfig):
    name = "apps.monitoring.tenants"
    label = "tenant_metrics"  # Its tables, its migrations and every backup have this name.
    verbose_name = "Teams' metrics"

    def ready(self) -> None:
        from apps.monitoring.tenants import identity  # It needs the models.

        for model in _SCOPE_MODELS:
            post_save.connect(identity.forget, sender=model)
            post_delete.connect(identity.forget, sender=model)
