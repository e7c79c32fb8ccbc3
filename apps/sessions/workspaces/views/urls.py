from django.urls import path

from apps.sessions.workspaces.views import files, volume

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
    path("files/<id:pk>/", files.browse, name="files"),
    path("files/<id:pk>/download/", files.download, name="download_file"),
    path("files/<id:pk>/ticket/", files.ticket, name="file_ticket"),
    path("files/<id:pk>/new-folder/", files.make_folder, name="make_folder"),
    path("files/<id:pk>/delete/", files.delete, name="delete_file"),
]
