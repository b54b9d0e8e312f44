import atexit
import os
import shutil
import tempfile

os.environ["SLOTWISE_DATA_DIR"] = tempfile.mkdtemp(prefix="slotwise-test-")
atexit.register(shutil.rmtree, os.environ["SLOTWISE_DATA_DIR"], ignore_errors=True)

from planner.site.settings import *  # noqa: E402, F403
from planner.site.settings import DATABASES  # noqa: E402

API_RATE = 10**6
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Otherwise every new test client indexes all the static files.
WHITENOISE_AUTOREFRESH = True
if "sqlite" in DATABASES["default"]["ENGINE"]:
    # On disk, because threads cannot share the locks of a database in memory.
    DATABASES["default"]["TEST"] = {"NAME": os.path.join(os.environ["SLOTWISE_DATA_DIR"], "test.sqlite3")}
    # It need not outlast a power cut.
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
