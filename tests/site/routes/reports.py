from apps.audit.models import Seal
from apps.reports.models import GroupMove

TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
api:auditentry-list                  GET     -               401  403   403  403   200      200   200  200
api:auditentry-export                GET     -               401  403   403  403   200      200   200  200
api:auditentry-detail                GET     auditentry      401  404   404  404   404      200   200  200
manage_audit_log                     GET     group           in   403   403  403   404      200   200  200
manage_audit_log                     GET     organization    in   403   403  403   404      403   200  200
export_audit_log                     GET     group           in   403   403  403   404      200   200  200
export_audit_log                     GET     organization    in   403   403  403   404      403   200  200
site_audit_log                       GET     -               in   403   403  403   403      403   403  200
export_site_audit_log                GET     -               in   403   403  403   403      403   403  200

my_reports                           GET     -               in   200   200  200   200      200   200  200
site_reports                         GET     -               in   403   403  403   403      403   403  200
manage_reports                       GET     group           in   403   403  403   404      200   200  200
manage_reports                       GET     organization    in   403   403  403   404      403   200  200
export_bill                          GET     group           in   403   403  403   404      200   200  200
export_bill                          GET     whole_site      in   403   403  403   403      403   403  200
export_summary                       GET     organization    in   403   403  403   404      403   200  200
api:report                           GET     group           401  403   403  403   404      200   200  200
api:report-bill                      GET     organization    401  403   403  403   404      403   200  200
api:report-summary                   GET     whole_site      401  403   403  403   403      403   403  200
"""
ADMIN_MODELS = {
    "audit_auditentry": "",
    "audit_seal": "",
    "reports_groupmove": "",
    "reports_ledgercheck": "",
    "reports_taskrecord": "",
    "reports_usagehistory": "",
    "reports_usagereading": "",
}


def add_to(scene):
    scene.add(Seal.objects.create(number=1, created_at=scene.session.created_at, entry_count=1))
    scene.add(GroupMove.objects.create(group=scene.session.group))
    scene.arguments["whole_site"] = ["site"]
