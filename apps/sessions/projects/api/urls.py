from rest_framework.routers import SimpleRouter

from apps.sessions.projects.api import projects

router = SimpleRouter(trailing_slash=False)
router.register("projects", projects.ProjectViewSet)

urlpatterns = router.urls
