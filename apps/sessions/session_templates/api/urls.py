from django.urls import path
from rest_framework.routers import SimpleRouter

from apps.sessions.session_templates.api import views

router = SimpleRouter(trailing_slash=False)
router.register("templates", views.TemplateViewSet, basename="template")

urlpatterns = [*router.urls, path("groups/<id:pk>/template-rule", views.rule_of_group, name="group-template-rule")]
