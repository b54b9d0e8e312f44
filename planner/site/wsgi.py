import gc
import os

from django.core.signals import request_finished
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "planner.site.settings")
application = get_wsgi_application()

# A large plan is millions of objects, so garbage is collected after the answer is sent and not while it is made.
gc.set_threshold(3_000_000)


def collect_garbage(**_: object) -> None:
    if gc.get_count()[0] > 100_000:
        gc.collect()


request_finished.connect(collect_garbage)
