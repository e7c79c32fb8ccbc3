from django.urls import path

from apps.sessions.collecting.views import staff, students

urlpatterns = [
    path("collected/", students.mine, name="my_collected_work"),
    path("collected/<id:pk>/", students.submission, name="submission"),
    path("collected/<id:pk>/files.zip", students.download, name="download_submission"),
    path("manage/<id:pk>/collected/", staff.collected_work, name="manage_collections"),
    path("manage/collections/<id:pk>/", staff.detail, name="collection"),
    path("manage/collections/<id:pk>/delete/", staff.delete, name="delete_collection"),
    path("manage/collections/<id:pk>/retry/", staff.retry, name="retry_collection"),
    path("manage/collections/<id:pk>/students.csv", staff.download_list, name="download_collection_list"),
    path("manage/collections/<id:pk>/work.zip", staff.download, name="download_collection"),
]
