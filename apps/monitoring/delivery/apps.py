from django.apps import AppConfig


class DeliveryConfig(AppConfig):
    name = "apps.monitoring.delivery"
    label = "metric_delivery"  # Its tables, its migrations and every backup have this name.
    verbose_name = "Metric delivery"
