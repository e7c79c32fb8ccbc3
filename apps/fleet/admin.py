from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from apps.audit.admin import ServiceAdmin, credits_column
from apps.fleet.models import StorageClass


@admin.register(StorageClass)
class StorageClassAdmin(ServiceAdmin[StorageClass]):
    readonly_fields = ["name", "cluster", "provisioner", "expandable", "present"]
    fields = [*readonly_fields, "enabled", "any_node", "monthly_rate_micros"]
    list_display = ["name", "cluster", "enabled", "any_node", "expandable", "price", "present"]
    list_filter = ["enabled", "cluster"]
    search_fields = ["name", "cluster__name", "provisioner"]

    price = credits_column("monthly_rate_micros", "per GiB-month")

    def get_queryset(self, request: HttpRequest) -> QuerySet[StorageClass]:
        return StorageClass.objects.filter(cluster__retired_at=None).select_related("cluster")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False  # They are discovered.

    def has_delete_permission(self, request: HttpRequest, obj: StorageClass | None = None) -> bool:
        return False
