from apps.catalog.services.restrictions import restrict
from apps.fleet.models import NodePool

TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
manage_limits                        GET     group           in   403   403  403   404      200   200  200
manage_limits                        POST    group           in   403   403  403   404      302   302  302
manage_limits                        GET     organization    in   403   403  403   404      403   200  200
manage_pools                         GET     organization    in   403   403  403   404      403   200  200
pass_on_pool                         GET     own_pool        in   403   403  403   404      403   200  200
pass_on_pool                         POST    own_pool        in   403   403  403   404      403   302  302

api:restriction-list                 GET     -               401  200   200  200   200      200   200  200
api:restriction-list                 POST    -               401  403   403  403   400      201   201  201
api:restriction-in-force             GET     -               401  400   400  400   400      400   400  400
api:restriction-detail               GET     restriction     401  200   200  200   404      200   200  200
api:restriction-detail               PATCH   restriction     401  403   403  403   404      403   200  200
api:restriction-detail               DELETE  restriction     401  403   403  403   404      403   204  204
api:nodepool-pass-on                 POST    own_pool        401  403   403  403   404      403   200  200
"""
ADMIN_MODELS = {"catalog_restriction": "delete"}


def add_to(scene):
    group = scene.world.group
    scene.add(restrict(group, "org_admin", {"max_concurrent_sessions": 400}, actor=None))
    scene.arguments["own_pool"] = [NodePool.objects.create(name="Ours", organization=group.organization).pk]
    scene.bodies |= {
        "api:restriction-list": {"group": group.pk, "max_gpus": "1"},
        "api:nodepool-pass-on": {"group": group.pk},
    }
