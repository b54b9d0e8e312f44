import gc
import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "planner.site.settings")
# A large plan is millions of objects, and collecting as often as usual doubles the time to build them.
gc.set_threshold(1_000_000, 5, 5)
application = get_wsgi_application()
