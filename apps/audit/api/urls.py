from rest_framework.routers import SimpleRouter

from apps.audit.api import entries

router = SimpleRouter(trailing_slash=False)
router.register("audit-log", entries.AuditEntryViewSet)

urlpatterns = router.urls
