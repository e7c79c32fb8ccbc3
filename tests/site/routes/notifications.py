from apps.notifications import services
from apps.notifications.models import WebhookHost
from apps.notifications.services import webhooks

TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
inbox                                GET     -               in   200   200  200   200      200   200  200
open_notification                    GET     notification    in   302   404  404   404      404   404  404
mark_all_read                        POST    -               in   302   302  302   302      302   302  302
notification_settings                GET     -               in   200   200  200   200      200   200  200
notification_settings                POST    -               in   302   302  302   302      302   302  302
new_webhook                          GET     -               in   200   200  200   200      200   200  200
webhook                              GET     webhook         in   200   404  404   404      404   404  200
test_webhook                         POST    webhook         in   302   404  404   404      404   404  302
delete_webhook                       GET     webhook         in   200   404  404   404      404   404  200
delete_webhook                       POST    webhook         in   302   404  404   404      404   404  302

api:notification-list                GET     -               401  200   200  200   200      200   200  200
api:notification-detail              GET     notification    401  200   404  404   404      404   404  200
api:notification-read-one            POST    notification    401  200   404  404   404      404   404  200
api:notification-read                POST    -               401  204   204  204   204      204   204  204
api:notification-preferences         GET     -               401  200   200  200   200      200   200  200
api:notification-preferences         PUT     -               401  400   400  400   400      400   400  400
api:webhook-list                     GET     -               401  200   200  200   200      200   200  200
api:webhook-list                     POST    -               401  201   201  201   201      201   201  201
api:webhook-detail                   GET     webhook         401  200   404  404   404      404   404  200
api:webhook-detail                   DELETE  webhook         401  204   404  404   404      404   404  204
api:webhook-messages                 GET     webhook         401  200   404  404   404      404   404  200
api:webhook-test                     POST    webhook         401  202   404  404   404      404   404  202
api:webhookhost-list                 GET     -               401  200   200  200   200      200   200  200
api:webhookhost-list                 POST    -               401  403   403  403   403      403   403  201
api:webhookhost-detail               GET     webhookhost     401  200   200  200   200      200   200  200
api:webhookhost-detail               PATCH   webhookhost     401  403   403  403   403      403   403  200
api:webhookhost-detail               DELETE  webhookhost     401  403   403  403   403      403   403  204
"""
ADMIN_MODELS = {
    "notifications_mutedtopic": "",
    "notifications_notification": "",
    "notifications_webhook": "delete",
    "notifications_webhookhost": "add change delete",
    "notifications_webhookmessage": "",
}


def add_to(scene):
    host = WebhookHost.objects.create(origin="http://127.0.0.1:9")
    webhook = webhooks.create(scene.owner, name="Chat", url=host.origin, topics=["credits"])
    services.choose_emailed_topics(scene.owner, [])
    scene.add(host, webhook, webhooks.send_test(webhook, actor=scene.owner), scene.owner.muted_topics.first())
    scene.bodies |= {
        "api:webhook-list": {"name": "new", "url": host.origin},
        "api:webhookhost-list": {"origin": "http://127.0.0.1:19"},
    }
