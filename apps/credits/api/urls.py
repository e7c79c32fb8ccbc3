from rest_framework.routers import SimpleRouter

from apps.credits.api import requests, rules, wallets

router = SimpleRouter(trailing_slash=False)
router.register("wallets", wallets.WalletViewSet)
router.register("credits", wallets.CreditsViewSet, basename="credits")
router.register("credit-requests", requests.CreditRequestViewSet)
router.register("charges", requests.ChargeViewSet, basename="charge")
router.register("refills", rules.RefillViewSet)

urlpatterns = router.urls
