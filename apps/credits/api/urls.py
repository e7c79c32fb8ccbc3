from rest_framework.routers import SimpleRouter

from apps.credits.api import charges, requests, rules, scopes, wallets

router = SimpleRouter(trailing_slash=False)
router.register("wallets", wallets.WalletViewSet)
router.register("credits", scopes.CreditsViewSet, basename="credits")
router.register("credit-requests", requests.CreditRequestViewSet)
router.register("charges", charges.ChargeViewSet, basename="charge")
router.register("refills", rules.RefillViewSet)

urlpatterns = router.urls
