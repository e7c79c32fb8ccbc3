from rest_framework.routers import SimpleRouter

from apps.accounts.api import views as accounts

router = SimpleRouter(trailing_slash=False)
router.register("users", accounts.UserViewSet)
router.register("organizations", accounts.OrganizationViewSet)
router.register("groups", accounts.GroupViewSet)
router.register("memberships", accounts.MembershipViewSet)

urlpatterns = router.urls
