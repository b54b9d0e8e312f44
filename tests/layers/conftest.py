import pytest

from tests.layers.site import Site
from tests.stand_in import TOKEN, StandIn, serving


@pytest.fixture
def site(api):
    return Site(api)


@pytest.fixture
def airflow(site, transactional_db):
    """A recorded Airflow 3, which the site has synced once."""
    with serving(StandIn()) as stand_in:
        site.put("connection", url=stand_in.url, token=TOKEN, poll=False)
        assert site.sync()["status"] == "done"
        yield stand_in
