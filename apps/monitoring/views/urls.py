from django.contrib import admin
from django.urls import path

from apps.monitoring.views import console

urlpatterns = [
    path("admin/monitoring/", admin.site.admin_view(console.overview), name="monitoring"),
    path("admin/monitoring/cards/", admin.site.admin_view(console.cards), name="monitoring_cards"),
    path("admin/monitoring/panels/<slug:name>/", admin.site.admin_view(console.panel), name="monitoring_panel"),
]
