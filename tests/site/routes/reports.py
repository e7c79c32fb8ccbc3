TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
api:auditentry-list                  GET     -               401  403   403  403   200      200   200  200
api:auditentry-detail                GET     auditentry      401  404   404  404   404      200   200  200
"""
ADMIN_MODELS = {
    "audit_auditentry": "",
    "reports_ledgercheck": "",
    "reports_taskrecord": "",
    "reports_usagehistory": "",
    "reports_usagereading": "",
}


def add_to(scene):
    pass
