import os
import warnings

from django.core.asgi import get_asgi_application

from gshare_site.body_limit import limit_body

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gshare_site.settings")

# WhiteNoise streams static files synchronously, which Django copes with but warns about.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

application = limit_body(get_asgi_application())
