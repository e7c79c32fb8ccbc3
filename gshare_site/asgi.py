import os
import warnings

from django.core.asgi import get_asgi_application

from gshare_site.body_limit import limit_body

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gshare_site.settings")

# WhiteNoise streams static files synchronously, which Django copes with but warns about.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

_django = get_asgi_application()

from apps.monitoring.tenants.api.shortcut import serve_prometheus  # noqa: E402 (Django has to be set up first)

application = serve_prometheus(limit_body(_django))
