from rest_framework.routers import SimpleRouter

from apps.accounts.api import views

router = SimpleRouter(trailing_slash=False)
router.register("tokens", views.TokenViewSet)

urlpatterns = router.urls
