from django.urls import path
from drf_spectacular.views import SpectacularSwaggerView

from apps.core.api.schema_view import SchemaView

urlpatterns = [
    path("schema", SchemaView.as_view(), name="schema"),
    path("docs", SpectacularSwaggerView.as_view(url_name="api:schema", template_name="api/viewer.html"), name="docs"),
]
