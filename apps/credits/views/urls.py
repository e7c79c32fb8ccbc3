from django.urls import path

from apps.credits.views import form_pages, manage

urlpatterns = [
    path("manage/<id:pk>/credits/", manage.overview, name="manage_credits"),
    path("manage/<id:pk>/credits/ledger/", manage.ledger, name="manage_ledger"),
    path("manage/<id:pk>/credits/grant/", form_pages.grant, name="grant_credits"),
    path("manage/<id:pk>/credits/take-back/", form_pages.take_back, name="take_back_credits"),
    path("manage/<id:pk>/credits/fund/", form_pages.fund, name="fund_scope"),
    path("manage/<id:pk>/credits/ask/", form_pages.ask_above, name="ask_above"),
    path("manage/<id:pk>/credits/refill/", form_pages.refill, name="set_refill"),
    path("credit-requests/<id:pk>/", form_pages.answer, name="answer_credit_request"),
    path("credit-requests/<id:pk>/withdraw/", form_pages.withdraw, name="withdraw_credit_request"),
    path("charges/<id:pk>/refund/", form_pages.refund, name="refund_charge"),
]
