from apps.catalog.models import AllowedRegistry, Policy
from apps.catalog.services import own_images
from apps.core import secret_store
from apps.personal.models import FormerValue
from apps.personal.services import ssh_keys, variables
from tests.pages.reading import MARKUP
from tests.personal.keys import ed25519

TABLE = """
route                       method  about           anon owner peer guest stranger group org  super
variables                   GET     -               in   200   200  200   200      200   200  200
variables                   POST    -               in   302   302  302   302      302   302  302
delete_variable             GET     variable        in   200   404  404   404      404   404  200
delete_variable             POST    variable        in   302   404  404   404      404   404  302
ssh_keys                    GET     -               in   200   200  200   200      200   200  200
ssh_keys                    POST    -               in   302   302  302   302      302   302  302
delete_ssh_key              GET     sshkey          in   200   404  404   404      404   404  200
delete_ssh_key              POST    sshkey          in   302   404  404   404      404   404  302
own_images                  GET     -               in   200   200  200   200      200   200  200
own_images                  POST    -               in   302   200  200   200      200   200  200
edit_own_image              GET     own_image       in   200   404  404   404      404   404  404
edit_own_image              POST    own_image       in   302   404  404   404      404   404  404
delete_own_image            GET     own_image       in   200   404  404   404      404   404  404
delete_own_image            POST    own_image       in   302   404  404   404      404   404  404

api:variable-list           GET     -               401  200   200  200   200      200   200  200
api:variable-list           POST    -               401  201   201  201   201      201   201  201
api:variable-detail         GET     variable        401  200   404  404   404      404   404  200
api:variable-detail         DELETE  variable        401  204   404  404   404      404   404  204
api:sshkey-list             GET     -               401  200   200  200   200      200   200  200
api:sshkey-list             POST    -               401  201   201  201   201      201   201  201
api:sshkey-detail           GET     sshkey          401  200   404  404   404      404   404  200
api:sshkey-detail           DELETE  sshkey          401  204   404  404   404      404   404  204
api:image-detail            GET     own_image       401  200   404  404   404      404   404  200
api:image-detail            PATCH   own_image       401  200   404  404   404      404   404  200
api:image-detail            DELETE  own_image       401  204   404  404   404      404   404  204
api:allowedregistry-list    GET     -               401  200   200  200   200      200   200  200
api:allowedregistry-list    POST    -               401  403   403  403   403      403   403  201
api:allowedregistry-detail  GET     allowedregistry 401  200   200  200   200      200   200  200
api:allowedregistry-detail  PATCH   allowedregistry 401  403   403  403   403      403   403  200
api:allowedregistry-detail  DELETE  allowedregistry 401  403   403  403   403      403   403  204
"""
ADMIN_MODELS = {"personal_variable": "delete", "personal_sshkey": "delete", "personal_formervalue": ""}


def add_to(scene):
    Policy.objects.filter(user=scene.owner).update(max_own_images=2)
    scene.add(
        variables.set_variable(scene.owner, name="HF_TOKEN", value="secret"),
        FormerValue.objects.create(user=scene.owner, value_reference=secret_store.put("former")),
        ssh_keys.add_key(scene.owner, public_key=ed25519(1), name=MARKUP),
        AllowedRegistry.objects.create(prefix="registry.test", note=MARKUP),
    )
    scene.arguments["own_image"] = [own_images.add(scene.owner, {"name": MARKUP, "reference": "registry.test/a"}).pk]
    variable, key = {"name": "NEW", "value": "new"}, {"public_key": ed25519(2)}
    image = {"name": "new", "reference": "registry.test/new"}
    scene.bodies |= {"variables": variable, "ssh_keys": key, "own_images": image, "edit_own_image": image}
    scene.bodies |= {"api:variable-list": variable, "api:sshkey-list": key}
    scene.bodies["api:allowedregistry-list"] = {"prefix": "new.test"}
