from django.urls import path

from apps.personal.views import pages

urlpatterns = [
    path("variables/", pages.variable_list, name="variables"),
    path("variables/<id:pk>/delete/", pages.delete_variable, name="delete_variable"),
    path("ssh-keys/", pages.ssh_key_list, name="ssh_keys"),
    path("ssh-keys/<id:pk>/delete/", pages.delete_ssh_key, name="delete_ssh_key"),
    path("images/", pages.image_list, name="own_images"),
    path("images/<id:pk>/", pages.edit_own_image, name="edit_own_image"),
    path("images/<id:pk>/delete/", pages.delete_own_image, name="delete_own_image"),
]
