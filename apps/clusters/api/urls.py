from rest_framework.routers import SimpleRouter

from apps.clusters.api import views

router = SimpleRouter(trailing_slash=False)
router.register("clusters", views.ClusterViewSet)
router.register("nodes", views.NodeViewSet)
router.register("node-pools", views.NodePoolViewSet)

urlpatterns = router.urls
