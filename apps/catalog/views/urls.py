from django.urls import path

from apps.catalog.views import limits

urlpatterns = [path("manage/<id:pk>/limits/", limits.limits, name="manage_limits")]
