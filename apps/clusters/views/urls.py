from django.urls import path

from apps.clusters.views import pools

urlpatterns = [
    path("manage/<id:pk>/pools/", pools.pools, name="manage_pools"),
    path("manage/pools/<id:pk>/pass-on/", pools.pass_on, name="pass_on_pool"),
]
