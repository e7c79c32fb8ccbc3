from apps.credits import services as credits
from apps.credits.models import Budget, Refill, Share, Transfer
from apps.credits.services import requests, rules
from tests.support.world import START, micros

TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
wallet                               GET     -               in   200   200  200   200      200   200  200
api:wallet-list                      GET     -               401  200   200  200   200      200   200  200
api:wallet-me                        GET     -               401  200   200  200   200      200   200  200
api:wallet-detail                    GET     wallet          401  200   404  404   404      404   404  200
api:wallet-entries                   GET     wallet          401  200   404  404   404      404   404  200
api:wallet-grant                     POST    wallet          401  403   404  404   404      404   404  200
api:wallet-deduct                    POST    wallet          401  403   404  404   404      404   404  200
manage_credits                       GET     group           in   403   403  403   404      200   200  200
manage_credits                       GET     organization    in   403   403  403   404      403   200  200
manage_ledger                        GET     group           in   403   403  403   404      200   200  200
manage_ledger                        GET     organization    in   403   403  403   404      403   200  200
grant_credits                        GET     group           in   403   403  403   404      200   200  200
take_back_credits                    GET     group           in   403   403  403   404      200   200  200
set_refill                           GET     group           in   403   403  403   404      200   200  200
set_budget                           GET     group           in   403   403  403   404      200   200  200
fund_scope                           GET     group           in   403   403  403   404      403   403  200
ask_above                            GET     group           in   403   403  403   404      200   200  200
answer_credit_request                GET     creditrequest   in   403   404  404   404      200   200  200
withdraw_credit_request              POST    creditrequest   in   302   404  404   404      403   403  403
refund_charge                        GET     charge          in   404   403  404   404      200   200  200
api:credits-wallet                   GET     group           401  403   403  403   404      200   200  200
api:credits-recipients               GET     organization    401  403   403  403   404      403   200  200
api:credits-fund                     POST    group           401  403   403  403   404      403   403  200
api:credits-grant                    POST    group           401  403   403  403   404      200   200  200
api:credits-take-back                POST    group           401  403   403  403   404      200   200  200
api:creditrequest-list               GET     -               401  200   200  200   200      200   200  200
api:creditrequest-list               POST    -               401  409   201  403   400      201   403  403
api:creditrequest-detail             GET     creditrequest   401  200   404  404   404      200   200  200
api:creditrequest-approve            POST    creditrequest   401  403   404  404   404      200   200  200
api:creditrequest-decline            POST    creditrequest   401  403   404  404   404      200   200  200
api:creditrequest-withdraw           POST    creditrequest   401  200   404  404   404      403   403  403
api:charge-list                      GET     -               401  200   200  200   200      200   200  200
api:charge-detail                    GET     charge          401  404   200  404   404      200   200  200
api:charge-refund                    POST    charge          401  404   403  404   404      200   200  200
api:refill-list                      GET     -               401  200   200  200   200      200   200  200
api:refill-list                      POST    -               401  403   403  403   400      201   201  201
api:refill-detail                    GET     refill          401  404   404  404   404      200   200  200
api:refill-detail                    PATCH   refill          401  404   404  404   404      403   200  200
api:refill-detail                    DELETE  refill          401  404   404  404   404      403   204  204
api:budget-list                      GET     -               401  200   200  200   200      200   200  200
api:budget-list                      POST    -               401  403   403  403   400      201   201  201
api:budget-detail                    GET     budget          401  404   404  404   404      200   200  200
api:budget-detail                    PATCH   budget          401  404   404  404   404      403   200  200
api:budget-detail                    DELETE  budget          401  404   404  404   404      403   204  204
"""
ADMIN_MODELS = {
    "credits_wallet": "",
    "credits_hold": "",
    "credits_transfer": "",
    "credits_entry": "",
    "credits_share": "",
    "credits_creditrequest": "",
    "credits_refill": "delete",
    "credits_budget": "delete",
}


def add_to(scene):
    group, admin = scene.world.group, scene.world.admin
    source, peers = credits.wallet_of(group), credits.wallet_of(scene.people["peer"])
    credits.grant([source], micros(100), actor=admin)
    credits.hand_out(source, {peers: micros(2)}, actor=admin)
    credits.charge_rent(peers.pk, "vol_old", micros(1), group_id=group.pk, note="Rent", start=START, end=START)
    terms = {"from_above": True, "amount_micros": micros(100), "actor": admin}
    scene.add(
        Share.objects.get(wallet=peers),
        requests.ask(group, micros(1), reason="Thesis", actor=scene.owner),
        rules.set_rule(Refill, group, mode="top_up", **terms),
        rules.set_rule(Budget, group, mode="warn", **terms),
    )
    scene.arguments["charge"] = [Transfer.objects.get(reference="vol_old").pk]
    scene.bodies |= {
        "api:credits-fund": {"amount": "1"},
        "api:credits-grant": {"everyone": True, "amount": "1"},
        "api:credits-take-back": {"everyone": True},
        "api:creditrequest-list": {"group": group.pk, "amount": "1", "reason": "Thesis"},
        "api:refill-list": {"group": group.pk, "amount": "1", "mode": "top_up"},
        "api:budget-list": {"group": group.pk, "amount": "1", "mode": "warn"},
    }
