import uuid

import pytest
from django.test import Client
from huey.contrib.djhuey import HUEY
from hypothesis import settings

from planner.plan.read import read_plan
from planner.store.accounts import new_token
from planner.store.edits import import_plan
from tests import postgres
from tests.helpers import FIVE_SLOTS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


class ApiClient(Client):
    """Sends JSON unless it is told otherwise."""

    def post(self, path, data="", content_type="application/json", **extra):
        return super().post(path, data, content_type, **extra)

    def put(self, path, data, **extra):
        return super().put(path, data, "application/json", **extra)

    def patch(self, path, data, **extra):
        return super().patch(path, data, "application/json", **extra)


@pytest.fixture
def owner(django_user_model):
    return django_user_model.objects.create_superuser("owner", password="a long password")


@pytest.fixture
def web(client, owner):
    client.force_login(owner)
    return client


@pytest.fixture
def api(owner):
    return ApiClient(headers={"Authorization": f"Token {new_token(owner, 'tests')}"})


@pytest.fixture
def plan(db):
    return import_plan(read_plan(FIVE_SLOTS), "colleague").plan


@pytest.fixture(scope="session")
def postgres_server():
    with postgres.server() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    return postgres.new_database(postgres_server, f"db_{uuid.uuid4().hex}")


@pytest.fixture
def jobs_at_once(transactional_db):
    """Jobs run as soon as they are queued, in the thread that queued them."""
    HUEY.immediate = True
    yield
    HUEY.immediate = False
