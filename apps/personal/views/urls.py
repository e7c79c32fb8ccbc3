from django.urls import path

from apps.personal.views import images, ssh_keys, variables

urlpatterns = [
    path("variables/", variables.variables, name="variables"),
    path("variables/<id:pk>/delete/", variables.delete_variable, name="delete_variable"),
    path("ssh-keys/", ssh_keys.ssh_keys, name="ssh_keys"),
    path("ssh-keys/<id:pk>/delete/", ssh_keys.delete_ssh_key, name="delete_ssh_key"),
    path("images/", images.image_list, name="own_images"),
    path("images/<id:pk>/", images.edit_own_image, name="edit_own_image"),
    path("images/<id:pk>/delete/", images.delete_own_image, name="delete_own_image"),
]
