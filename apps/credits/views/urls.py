from django.urls import path

from apps.credits.views import wallet

urlpatterns = [
    path("wallet/", wallet.wallet, name="wallet"),
]
