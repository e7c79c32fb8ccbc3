from django.urls import path

from apps.accounts.views import tokens

urlpatterns = [
    path("tokens/", tokens.tokens, name="tokens"),
    path("tokens/<id:pk>/revoke/", tokens.revoke_token, name="revoke_token"),
]
