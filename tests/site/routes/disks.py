from apps.sessions.workspaces.models import VolumeDisk, WorkspaceDisk

TABLE = """
route             method  about    anon owner peer guest stranger group org  super
grow_workspace    GET     session  in   200   404  404   404      403   403  403
grow_workspace    POST    session  in   302   404  404   404      403   403  403
api:session-disk  GET     session  401  200   404  404   404      200   200  200
api:session-disk  POST    session  401  200   404  404   404      403   403  403
"""
ADMIN_MODELS = {"disks_workspacedisk": "", "disks_volumedisk": ""}


def add_to(scene):
    session = scene.session
    full = {"measured_at": session.created_at, "used_bytes": 2**30, "free_bytes": 0}
    scene.add(
        WorkspaceDisk.objects.create(session=session, expandable=True, measured_gib=session.workspace_gib, **full),
        VolumeDisk.objects.create(volume_id=scene.arguments["volume"][0], measured_gib=1, **full),
    )
    scene.bodies |= {name: {"workspace_gib": 50} for name in ["grow_workspace", "api:session-disk"]}
