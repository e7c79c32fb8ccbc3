from rest_framework.routers import SimpleRouter

from apps.personal.api import views

router = SimpleRouter(trailing_slash=False)
router.register("variables", views.VariableViewSet)
router.register("ssh-keys", views.SshKeyViewSet)

urlpatterns = router.urls
