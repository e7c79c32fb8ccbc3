from apps.fleet.models import StorageClass
from apps.fleet.services import inventory
from apps.sessions.models import Mount, VolumePath
from apps.storage.models import PosixIdentity, Volume, VolumeGrant
from apps.storage.services import sharing, volumes

# The volume is the owner's own, shared with the peer. The dataset is registered for the group.
TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
volumes                              GET     -               in   200   200  200   200      200   200  200
volumes                              POST    -               in   302   302  403   302      302   302  302
manage_volumes                       GET     group           in   403   403  403   404      200   200  200
manage_volumes                       POST    group           in   403   403  403   404      302   302  302
manage_volumes                       GET     organization    in   403   403  403   404      403   200  200
volume                               GET     volume          in   200   200  404   404      200   200  200
volume                               GET     dataset         in   404   404  404   404      200   200  200
share_volume                         POST    volume          in   302   403  404   404      403   403  403
share_volume                         POST    dataset         in   404   404  404   404      302   302  302
unshare_volume                       GET     volumeshare     in   200   404  404   404      403   403  403
unshare_volume                       POST    volumeshare     in   302   404  404   404      403   403  403
grow_volume                          POST    volume          in   302   403  404   404      403   403  403
delete_volume                        GET     volume          in   200   403  404   404      200   200  200
delete_volume                        POST    volume          in   302   403  404   404      302   302  302
delete_volume                        POST    dataset         in   404   404  404   404      403   403  302
restore_volume                       POST    volume          in   302   403  404   404      302   302  302
erase_volume                         GET     volume          in   200   403  404   404      403   403  200
erase_volume                         POST    volume          in   302   403  404   404      403   403  302
session_volumes                      GET     session         in   200   404  404   404      403   403  403
session_volumes                      POST    session         in   200   404  404   404      403   403  403
restore_session                      POST    session         in   302   404  404   404      302   302  302

api:volume-list                      GET     -               401  200   200  200   200      200   200  200
api:volume-list                      POST    -               401  201   201  403   201      201   201  201
api:volume-quota                     GET     -               401  200   200  200   200      200   200  200
api:volume-register                  POST    -               401  403   403  403   403      403   403  201
api:volume-detail                    GET     volume          401  200   200  404   404      200   200  200
api:volume-detail                    PATCH   volume          401  200   403  404   404      403   403  403
api:volume-detail                    DELETE  volume          401  204   403  404   404      204   204  204
api:volume-restore                   POST    volume          401  200   403  404   404      200   200  200
api:volume-erase                     POST    volume          401  409   403  404   404      403   403  409
api:volume-share                     POST    volume          401  200   403  404   404      403   403  403
api:volumeshare-list                 GET     -               401  200   200  200   200      200   200  200
api:volumeshare-detail               GET     volumeshare     401  200   404  404   404      200   200  200
api:volumeshare-detail               DELETE  volumeshare     401  204   404  404   404      403   403  403
api:volumegrant-list                 GET     -               401  200   200  200   200      200   200  200
api:volumegrant-list                 POST    -               401  403   403  403   403      403   403  201
api:volumegrant-detail               GET     volumegrant     401  404   404  404   404      200   200  200
api:volumegrant-detail               PATCH   volumegrant     401  404   404  404   404      403   403  200
api:volumegrant-detail               DELETE  volumegrant     401  404   404  404   404      403   403  204
api:storageclass-list                GET     -               401  200   200  200   200      200   200  200
api:storageclass-detail              GET     storageclass    401  200   200  200   200      200   200  200
api:storageclass-detail              PATCH   storageclass    401  403   403  403   403      403   403  200
api:posixidentity-list               GET     -               401  200   200  200   200      200   200  200
api:posixidentity-list               POST    -               401  403   403  403   403      403   403  201
api:posixidentity-detail             GET     posixidentity   401  200   404  404   404      404   404  200
api:posixidentity-detail             PATCH   posixidentity   401  403   404  404   404      404   404  200
api:posixidentity-detail             DELETE  posixidentity   401  403   404  404   404      404   404  204
api:session-restore                  POST    session         401  200   404  404   404      200   200  200
api:session-volumes                  POST    session         401  409   404  404   404      403   403  403
"""
ADMIN_MODELS = {
    "fleet_storageclass": "change",
    "gpu_sessions_mount": "",
    "gpu_sessions_volumepath": "",
    "storage_volume": "add",
    "storage_volumeshare": "",
    "storage_volumegrant": "add change delete blank",
    "storage_posixidentity": "add change delete",
}


def add_to(scene):
    world, owner, peer = scene.world, scene.owner, scene.people["peer"]
    inventory.take_in_storage_classes(world.cluster, world.lab.classes)
    StorageClass.objects.update(enabled=True)
    shared = StorageClass.objects.get(name="shared")
    volume, mounted = (volumes.create(name=name, size_gib=1, storage_class=shared, actor=owner) for name in "ab")
    dataset = Volume.objects.create(name="Dataset", cluster=world.cluster, claim="data/sets")
    scene.add(
        *(shared, volume, *sharing.share(volume, emails=[peer.email], actor=owner)),
        VolumeGrant.objects.create(volume=dataset, group=world.group),
        PosixIdentity.objects.create(user=owner, uid=5000),
        VolumePath.objects.create(session=scene.session, volume=mounted, folder="b"),
        Mount.objects.create(run=scene.session.runs.get(), volume=mounted, folder="b", read_only=False),
    )
    scene.arguments["dataset"] = [dataset.pk]
    new = {"name": "new", "size_gib": 1, "storage_class": shared.pk}
    scene.bodies |= dict.fromkeys(["volumes", "manage_volumes"], new) | {
        "share_volume": {"access": "read"},
        "grow_volume": {"size_gib": 2},
        "api:volume-list": new,
        "api:volume-register": {"name": "new", "cluster": "lab", "nfs_export": "nfs.example.org:/new"},
        "api:volumegrant-list": {"volume": dataset.pk, "organization": world.organization.pk},
        "api:posixidentity-list": {"user": peer.pk, "uid": 5001},
        "api:session-volumes": {"volumes": [volume.pk]},
    }
