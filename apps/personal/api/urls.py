from rest_framework.routers import SimpleRouter

from apps.personal.api import ssh_keys, variables

router = SimpleRouter(trailing_slash=False)
router.register("variables", variables.VariableViewSet)
router.register("ssh-keys", ssh_keys.SshKeyViewSet)

urlpatterns = router.urls
