from rest_framework.routers import SimpleRouter

from apps.signin.api import views

router = SimpleRouter(trailing_slash=False)
router.register("claim-mappings", views.ClaimMappingViewSet)

urlpatterns = router.urls
