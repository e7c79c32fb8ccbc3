from rest_framework.routers import SimpleRouter

from apps.people.api import accounts, imports, invitations

router = SimpleRouter(trailing_slash=False)
router.register("users", accounts.UserViewSet)
router.register("organizations", accounts.OrganizationViewSet)
router.register("groups", accounts.GroupViewSet)
router.register("memberships", accounts.MembershipViewSet)
router.register("invitations", invitations.InvitationViewSet)
router.register("imports", imports.ImportViewSet)

urlpatterns = router.urls
