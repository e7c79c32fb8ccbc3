from django.urls import path

from apps.sessions.workspaces.views import volume

urlpatterns = [
    path("volumes/", volume.mine, name="volumes"),
    path("volumes/<id:pk>/", volume.detail, name="volume"),
    path("volumes/<id:pk>/share/", volume.share, name="share_volume"),
    path("volumes/<id:pk>/grow/", volume.grow, name="grow_volume"),
    path("volumes/<id:pk>/delete/", volume.delete, name="delete_volume"),
    path("volumes/<id:pk>/restore/", volume.restore, name="restore_volume"),
    path("volumes/<id:pk>/erase/", volume.erase, name="erase_volume"),
    path("volumes/shares/<id:pk>/delete/", volume.unshare, name="unshare_volume"),
    path("manage/<id:pk>/volumes/", volume.manage, name="manage_volumes"),
]
