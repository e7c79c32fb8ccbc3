from rest_framework.routers import SimpleRouter

from apps.sessions.collecting.api import views

router = SimpleRouter(trailing_slash=False)
router.register("collections", views.CollectionViewSet)
router.register("submissions", views.SubmissionViewSet)

urlpatterns = router.urls
