from rest_framework.routers import SimpleRouter

from apps.catalog.api import restrictions, views

router = SimpleRouter(trailing_slash=False)
router.register("offerings", views.OfferingViewSet)
router.register("presets", views.PresetViewSet)
router.register("images", views.ImageViewSet)
router.register("policies", views.PolicyViewSet)
router.register("limits", restrictions.RestrictionViewSet)
router.register("boosts", views.BoostViewSet)
router.register("allowed-registries", views.AllowedRegistryViewSet)

urlpatterns = router.urls
