from rest_framework.routers import SimpleRouter

from apps.credits.api import wallets

router = SimpleRouter(trailing_slash=False)
router.register("wallets", wallets.WalletViewSet)

urlpatterns = router.urls
