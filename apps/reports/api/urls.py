from rest_framework.routers import SimpleRouter

from apps.audit import api as audit

router = SimpleRouter(trailing_slash=False)
router.register("audit-log", audit.AuditEntryViewSet)

urlpatterns = router.urls
