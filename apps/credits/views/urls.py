from django.urls import path

from apps.credits.views import grants, manage, requests, rules

urlpatterns = [
    path("manage/<id:pk>/credits/", manage.overview, name="manage_credits"),
    path("manage/<id:pk>/credits/ledger/", manage.ledger, name="manage_ledger"),
    path("manage/<id:pk>/credits/grant/", grants.grant, name="grant_credits"),
    path("manage/<id:pk>/credits/take-back/", grants.take_back, name="take_back_credits"),
    path("manage/<id:pk>/credits/fund/", grants.fund, name="fund_scope"),
    path("manage/<id:pk>/credits/ask/", requests.ask_above, name="ask_above"),
    path("manage/<id:pk>/credits/refill/", rules.refill, name="set_refill"),
    path("credit-requests/<id:pk>/", requests.answer, name="answer_credit_request"),
    path("credit-requests/<id:pk>/withdraw/", requests.withdraw, name="withdraw_credit_request"),
    path("charges/<id:pk>/refund/", grants.refund, name="refund_charge"),
]
