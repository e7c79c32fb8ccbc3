from rest_framework.routers import SimpleRouter

from apps.catalog.api import AllowedRegistryViewSet
from apps.personal.api import ssh_keys, variables

router = SimpleRouter(trailing_slash=False)
router.register("variables", variables.VariableViewSet)
router.register("ssh-keys", ssh_keys.SshKeyViewSet)
router.register("allowed-registries", AllowedRegistryViewSet)

urlpatterns = router.urls
