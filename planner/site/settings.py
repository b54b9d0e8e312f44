import os
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from planner.plan.text import MAX_BYTES
from planner.site import databases
from planner.store import data_lock
from planner.store.data_dir import SECRET_KEY_FILE, data_dir, secret

PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries templates and static files inside the package; a checkout has them beside it.
ASSETS = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent

# Here, because whatever serves or changes the data loads these settings, and before the first key is read.
if not databases.URL:
    data_lock.share_until_exit(data_dir())

SECRET_KEY = os.environ.get("SLOTWISE_SECRET_KEY") or secret(SECRET_KEY_FILE)
DEBUG = False
ALLOWED_HOSTS = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    *os.environ.get("SLOTWISE_HOSTS", "").replace(",", " ").split(),
]
# The address that people type, when a proxy stands in front.
PUBLIC_URL = urlsplit(os.environ.get("SLOTWISE_URL", ""))
if PUBLIC_URL.hostname:
    ALLOWED_HOSTS.append(PUBLIC_URL.hostname)
    CSRF_TRUSTED_ORIGINS = [f"{PUBLIC_URL.scheme}://{PUBLIC_URL.netloc}"]
elif PUBLIC_URL.geturl():
    raise ImproperlyConfigured("SLOTWISE_URL must be an address such as https://slotwise.example.com.")
if PUBLIC_URL.scheme == "https":
    SECURE_PROXY_SSL_HEADER = "HTTP_X_FORWARDED_PROTO", "https"
    SECURE_SSL_REDIRECT = True
    SESSION_COOKIE_SECURE = True
    CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = ["^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_HSTS_PRELOAD = True

ROOT_URLCONF = "planner.site.urls"
WSGI_APPLICATION = "planner.site.wsgi.application"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False
FORMAT_MODULE_PATH = "planner.site.formats"

INSTALLED_APPS = [
    "planner.web",  # Ahead of staticfiles, whose runserver it extends.
    "planner.store",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "axes",
    "django_filters",
    "django_htmx",
    "django_tables2",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "planner.site.middleware.ClearAnswers",
    "planner.site.middleware.RoomForReaders",
    "planner.site.middleware.Sessions",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "planner.web.middleware.Roles",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]

DATABASES = {"default": databases.database()}
HUEY = databases.queue()
LOCK_WAIT = float(os.environ.get("SLOTWISE_LOCK_WAIT") or 30)  # Seconds that a change waits for another to end.
if not 0.001 <= LOCK_WAIT <= 86400:
    raise ImproperlyConfigured("SLOTWISE_LOCK_WAIT must be a number of seconds, above 0 and at most 86400.")

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["planner.web.badges", "planner.web.formatting", "planner.web.tags"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
FORM_RENDERER = "planner.web.renderer.Renderer"
DJANGO_TABLES2_TEMPLATE = "parts/table.html"

STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS / "static", ("plotly", Path(str(files("plotly"))) / "package_data")]
WHITENOISE_USE_FINDERS = True

DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_BYTES + 2**20

# Plotly adds an empty style element, and fills it by script. Its heat maps are images that it draws itself.
EMPTY_ELEMENT = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'none'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
        "script-src": ["'self'"],
        "connect-src": ["'self'"],
        "form-action": ["'self'"],
        "style-src": ["'self'", EMPTY_ELEMENT],
        "img-src": ["'self'", "data:"],
    }
}

LOGIN_URL = "login"
LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "plans"
# Browsers share cookies between ports, and Airflow or another Django app often runs on the same host.
SESSION_COOKIE_NAME = "slotwise_session"
CSRF_COOKIE_NAME = "slotwise_csrf"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "accounts/locked.html"

API_RATE = int(os.environ.get("SLOTWISE_API_RATE") or 3000)  # Requests a minute, for each person.
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "planner.api.access.HashedTokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["planner.api.access.HasRole"],
    "DEFAULT_THROTTLE_CLASSES": ["planner.api.access.SharedThrottle"],
    "DEFAULT_RENDERER_CLASSES": ["planner.api.formats.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["planner.api.formats.JSONBody", "planner.api.formats.YAMLBody"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "planner.api.formats.AnyBodyNegotiation",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "planner.api.formats.Pages",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "planner.api.errors.handle",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Slotwise",
    "VERSION": "1",
    "DESCRIPTION": "Send the header `Authorization: Token ...`. Request bodies may be JSON or YAML.",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": r"/api/v1(/plans/\{plan_id\})?",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "POSTPROCESSING_HOOKS": ["planner.api.openapi.add_schemas"],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "waitress.queue": {"level": "ERROR"}},
}
