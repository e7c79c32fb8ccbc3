TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
home                                 GET     -               in   200   200  200   200      200   200  200
new_session                          GET     -               in   200   200  200   200      200   200  200
session                              GET     session         in   200   404  404   404      200   200  200
session_log                          GET     session         in   200   404  404   404      403   403  200
session_live                         GET     session         in   200   404  404   404      200   200  200
session_usage                        GET     session         in   200   404  404   404      200   200  200
connect_session                      POST    session         in   302   404  404   404      403   403  403
open_address                         GET     -               in   404   404  404   404      404   404  404
keep_session_running                 POST    session         in   302   404  404   404      403   403  403
park_session                         POST    session         in   302   404  404   404      302   302  302
pause_session                        GET     session         in   200   404  404   404      200   200  200
pause_session                        POST    session         in   302   404  404   404      302   302  302
resume_session                       POST    session         in   302   404  404   404      403   403  403
resize_session                       GET     session         in   200   404  404   404      403   403  403
resize_session                       POST    session         in   200   404  404   404      403   403  403
restart_session                      POST    session         in   302   404  404   404      403   403  403
terminate_session                    GET     session         in   200   404  404   404      200   200  200
terminate_session                    POST    session         in   302   404  404   404      302   302  302
teams                                GET     -               in   302   302  302   302      302   302  200
team_usage                           GET     group           in   200   200  200   404      200   200  200
tokens                               GET     -               in   200   200  200   200      200   200  200
revoke_token                         POST    apitoken        in   302   404  404   404      404   404  302
team_data_source                     GET     group           in   200   200  200   404      200   200  200
team_data_source                     POST    group           in   403   403  403   404      200   200  200
team_deliveries                      GET     group           in   200   200  200   404      200   200  200
team_metric_names                    GET     group           in   200   200  200   404      200   200  200
new_delivery                         GET     group           in   403   403  403   404      200   200  200
new_delivery                         POST    group           in   403   403  403   404      200   200  200
edit_delivery                        GET     metricaccess    in   403   403  403   404      200   200  200
edit_delivery                        POST    metricaccess    in   403   403  403   404      200   200  200
delete_delivery                      GET     metricaccess    in   403   403  403   404      200   200  200
delete_delivery                      POST    metricaccess    in   403   403  403   404      302   302  302
revoke_metrics_token                 POST    metricstoken    in   404   404  404   404      302   302  302

healthz                              GET     -               200  200   200  200   200      200   200  200
readyz                               GET     -               200  200   200  200   200      200   200  200
metrics                              GET     -               401  403   403  403   403      403   403  200
prometheus                           GET     endpoint        401  200   200  200   200      200   200  200
gateway:changes                      POST    cluster         401  401   401  401   401      401   401  401
gateway:enter                        POST    cluster         401  401   401  401   401      401   401  401
gateway:port                         POST    cluster         401  401   401  401   401      401   401  401
gateway:program                      POST    cluster         401  401   401  401   401      401   401  401
gateway:ssh                          POST    cluster         401  401   401  401   401      401   401  401
gateway:ssh_ended                    POST    cluster         401  401   401  401   401      401   401  401
gateway:wish                         POST    cluster         401  401   401  401   401      401   401  401
agent_samples                        POST    cluster         401  401   401  401   401      401   401  401
operator:settings                    GET     cluster         401  401   401  401   401      401   401  401
operator:report                      POST    cluster         401  401   401  401   401      401   401  401
operator:hints                       POST    cluster         401  401   401  401   401      401   401  401
agent_health                         POST    cluster         401  401   401  401   401      401   401  401
api:schema                           GET     -               200  200   200  200   200      200   200  200
api:docs                             GET     -               200  200   200  200   200      200   200  200
api:capacity                         GET     -               401  200   200  200   200      200   200  200

api:session-list                     GET     -               401  200   200  200   200      200   200  200
api:session-list                     POST    -               401  201   201  403   201      201   201  201
api:session-quote                    POST    -               401  200   200  200   200      200   200  200
api:session-detail                   GET     session         401  200   404  404   404      200   200  200
api:session-timeline                 GET     session         401  200   404  404   404      200   200  200
api:session-queue                    GET     queued          401  200   404  404   404      200   200  200
api:session-idleness                 GET     session         401  200   404  404   404      200   200  200
api:session-live                     GET     session         401  200   404  404   404      200   200  200
api:session-usage                    GET     session         401  200   404  404   404      200   200  200
api:session-keep-running             POST    session         401  200   404  404   404      403   403  403
api:session-runs                     GET     session         401  200   404  404   404      200   200  200
api:session-logs                     GET     session         401  200   404  404   404      403   403  200
api:session-connect                  POST    session         401  200   404  404   404      403   403  403
api:session-park                     POST    session         401  409   404  404   404      409   409  409
api:session-parking                  GET     session         401  200   404  404   404      200   200  200
api:session-pause                    POST    session         401  200   404  404   404      200   200  200
api:session-resume                   POST    session         401  200   404  404   404      403   403  403
api:session-restart                  POST    session         401  200   404  404   404      403   403  403
api:session-terminate                POST    session         401  200   404  404   404      200   200  200

api:offering-list                    GET     -               401  200   200  200   200      200   200  200
api:offering-detail                  GET     offering        401  200   200  200   200      200   200  200
api:offering-detail                  PATCH   offering        401  403   403  403   403      403   403  200
api:preset-list                      GET     -               401  200   200  200   200      200   200  200
api:preset-list                      POST    -               401  403   403  403   403      403   403  201
api:preset-detail                    GET     preset          401  200   200  200   200      200   200  200
api:preset-detail                    PATCH   preset          401  403   403  403   403      403   403  200
api:preset-detail                    DELETE  preset          401  403   403  403   403      403   403  204
api:image-list                       GET     -               401  200   200  200   200      200   200  200
api:image-list                       POST    -               401  403   403  403   403      403   403  201
api:image-detail                     GET     image           401  200   200  200   200      200   200  200
api:image-detail                     PATCH   image           401  403   403  403   403      403   403  200
api:image-detail                     DELETE  image           401  403   403  403   403      403   403  204
api:policy-list                      GET     -               401  200   200  200   200      200   200  200
api:policy-list                      POST    -               401  403   403  403   403      403   403  201
api:policy-detail                    GET     policy          401  200   404  404   404      404   404  200
api:policy-detail                    PATCH   policy          401  403   404  404   404      404   404  200
api:policy-detail                    DELETE  policy          401  403   404  404   404      404   404  204
api:boost-list                       GET     -               401  200   200  200   200      200   200  200
api:boost-list                       POST    -               401  403   403  403   403      403   403  201
api:boost-detail                     GET     boost           401  200   404  404   404      404   404  200
api:boost-detail                     PATCH   boost           401  403   404  404   404      404   404  200
api:boost-detail                     DELETE  boost           401  403   404  404   404      404   404  204

api:group-gpu-usage                  GET     group           401  200   200  200   404      200   200  200
api:apitoken-list                    GET     -               401  200   200  200   200      200   200  200
api:apitoken-list                    POST    -               401  201   201  201   201      201   201  201
api:apitoken-current                 GET     -               401  200   200  200   200      200   200  200
api:apitoken-detail                  GET     apitoken        401  200   404  404   404      404   404  200
api:apitoken-detail                  DELETE  apitoken        401  204   404  404   404      404   404  204

api:namespacebinding-list            GET     -               401  200   200  200   200      200   200  200
api:namespacebinding-list            POST    -               401  403   403  403   403      403   403  201
api:namespacebinding-detail          GET     namespacebinding 401 200   200  200   404      200   200  200
api:namespacebinding-detail          PATCH   namespacebinding 401 403   403  403   404      403   403  200
api:namespacebinding-detail          DELETE  namespacebinding 401 403   403  403   404      403   403  204
api:metricaccess-list                GET     -               401  200   200  200   200      200   200  200
api:metricaccess-list                POST    -               401  403   403  403   400      400   400  400
api:metricaccess-names               GET     -               401  400   400  400   400      400   400  400
api:metricaccess-detail              GET     metricaccess    401  200   200  200   404      200   200  200
api:metricaccess-detail              PATCH   metricaccess    401  403   403  403   404      200   200  200
api:metricaccess-detail              DELETE  metricaccess    401  403   403  403   404      204   204  204
api:allowedhost-list                 GET     -               401  200   200  200   200      200   200  200
api:allowedhost-list                 POST    -               401  403   403  403   403      403   403  201
api:allowedhost-detail               GET     allowedhost     401  200   200  200   404      200   200  200
api:allowedhost-detail               PATCH   allowedhost     401  403   403  403   404      403   403  200
api:allowedhost-detail               DELETE  allowedhost     401  403   403  403   404      403   403  204
api:metricstoken-list                GET     -               401  200   200  200   200      200   200  200
api:metricstoken-list                POST    -               401  403   403  403   400      201   201  201
api:metricstoken-detail              GET     metricstoken    401  404   404  404   404      200   200  200
api:metricstoken-detail              DELETE  metricstoken    401  404   404  404   404      204   204  204
api:backend-list                     GET     -               401  200   200  200   200      200   200  200
api:backend-detail                   GET     backend         401  404   404  404   404      404   404  200

api:cluster-list                     GET     -               401  200   200  200   200      200   200  200
api:cluster-list                     POST    -               401  403   403  403   403      403   403  201
api:cluster-detail                   GET     cluster         401  200   200  200   200      200   200  200
api:cluster-detail                   PATCH   cluster         401  403   403  403   403      403   403  200
api:cluster-detail                   DELETE  cluster         401  403   403  403   403      403   403  409
api:cluster-probe                    POST    cluster         401  403   403  403   403      403   403  200
api:cluster-operator-token           POST    cluster         401  403   403  403   403      403   403  201
api:cluster-agent-token              POST    cluster         401  403   403  403   403      403   403  201
api:cluster-gateway-token            POST    cluster         401  403   403  403   403      403   403  201
api:cluster-remove-gateway           POST    cluster         401  403   403  403   403      403   403  200
api:nodepool-list                    GET     -               401  200   200  200   200      200   200  200
api:nodepool-list                    POST    -               401  403   403  403   403      403   403  201
api:nodepool-detail                  GET     nodepool        401  200   200  200   404      200   200  200
api:nodepool-detail                  PATCH   nodepool        401  403   403  403   404      403   403  200
api:nodepool-detail                  DELETE  nodepool        401  403   403  403   404      403   403  204
api:node-list                        GET     -               401  200   200  200   200      200   200  200
api:node-detail                      GET     node            401  404   404  404   404      404   404  200
api:node-detail                      PATCH   node            401  404   404  404   404      404   404  200
api:node-detail                      DELETE  node            401  404   404  404   404      404   404  409
api:node-cordon                      POST    node            401  404   404  404   404      404   404  200
api:node-uncordon                    POST    node            401  404   404  404   404      404   404  200
api:node-drain                       POST    node            401  404   404  404   404      404   404  200
api:devicehealth-list                GET     -               401  200   200  200   200      200   200  200
api:devicehealth-detail              GET     devicehealth    401  404   404  404   404      404   404  200
api:devicehealth-history             GET     devicehealth    401  404   404  404   404      404   404  200
api:devicehealth-fence               POST    devicehealth    401  404   404  404   404      404   404  200
api:devicehealth-return-to-service   POST    devicehealth    401  404   404  404   404      404   404  200
api:fault-list                       GET     -               401  200   200  200   200      200   200  200
api:fault-detail                     GET     fault           401  404   404  404   404      404   404  200

admin:index                          GET     -               in   403   403  403   403      403   403  200
monitoring                           GET     -               in   403   403  403   403      403   403  200
monitoring_cards                     GET     -               in   403   403  403   403      403   403  200
monitoring_panel                     GET     panel           in   403   403  403   403      403   403  200
admin:login                          GET     -               in   403   403  403   403      403   403  302
admin:logout                         POST    -               in   403   403  403   403      403   403  200
admin:password_change                GET     -               in   403   403  403   403      403   403  302
admin:password_change_done           GET     -               in   403   403  403   403      403   403  200
admin:jsi18n                         GET     -               in   403   403  403   403      403   403  200
admin:autocomplete                   GET     -               in   403   403  403   403      403   403  403
admin:app_list                       GET     app             in   403   403  403   403      403   403  302
admin:search                         GET     -               in   403   403  403   403      403   403  200
admin:tables                         GET     -               in   403   403  403   403      403   403  200
admin:view_on_site                   GET     shortcut        in   403   403  403   403      403   403  302
"""
ADMIN_MODELS = {
    "accounts_apitoken": "",
    "catalog_offering": "change",
    "catalog_preset": "add change delete",
    "catalog_image": "add change delete",
    "catalog_allowedregistry": "add change delete",
    "catalog_policy": "add change delete",
    "catalog_boost": "add change delete",
    "core_idempotencykey": "",
    "fleet_cluster": "add change",
    "fleet_node": "",
    "fleet_nodepool": "add change delete",
    "gpu_sessions_connectlink": "",
    "gpu_sessions_originport": "",
    "gpu_sessions_sessionshare": "",
    "gpu_sessions_visit": "",
    "fleet_device": "",
    "gpu_sessions_session": "",
    "gpu_sessions_run": "",
    "gpu_sessions_allocation": "",
    "gpu_sessions_reservation": "",
    "gpu_sessions_learneddemand": "",
    "gpu_sessions_event": "",
    "health_devicehealth": "",
    "health_fault": "",
    "health_healthevent": "",
    "health_nodewatch": "",
    "health_xidwatch": "",
    "metric_delivery_allowedhost": "add change delete",
    "metric_delivery_cursor": "",
    "metric_delivery_metricaccess": "change delete",
    "reaper_clusterwatch": "",
    "reaper_reclamation": "",
    "reaper_watch": "",
    "tenant_metrics_backend": "",
    "tenant_metrics_metricstoken": "add",
    "tenant_metrics_namespacebinding": "add change blank",
}
