from rest_framework.routers import SimpleRouter

from apps.storage.api import volumes

router = SimpleRouter(trailing_slash=False)
router.register("volume-shares", volumes.VolumeShareViewSet)
router.register("volume-grants", volumes.VolumeGrantViewSet)
router.register("storage-classes", volumes.StorageClassViewSet)
router.register("posix-identities", volumes.PosixIdentityViewSet)

urlpatterns = router.urls
