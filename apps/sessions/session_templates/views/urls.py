from django.urls import path

from apps.sessions.session_templates.views import files, link, templates

urlpatterns = [
    path("t/<id:pk>/", link.open_link, name="template_link"),
    path("templates/", templates.mine, name="templates"),
    path("templates/new/", templates.new_own, name="new_template"),
    path("templates/<id:pk>/", templates.detail, name="template"),
    path("templates/<id:pk>/delete/", templates.delete, name="delete_template"),
    path("templates/<id:pk>/edit/", templates.edit, name="edit_template"),
    path("templates/<id:pk>/files/", files.choose, name="template_files"),
    path("templates/<id:pk>/files/fetch/", files.fetch_again, name="fetch_template_files"),
    path("templates/<id:pk>/files/missing/", files.ask_for_missing, name="missing_template_files"),
    path("templates/<id:pk>/files/remove/", files.remove, name="remove_template_file"),
    path("manage/<id:pk>/templates/", templates.manage, name="manage_templates"),
    path("manage/<id:pk>/templates/new/", templates.new_for_group, name="new_group_template"),
]
