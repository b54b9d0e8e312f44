import socket
import threading
import traceback
from contextlib import ExitStack

import pytest

from planner.sources.airflow import client as module
from planner.sources.airflow.client import AirflowError, Client, Credentials, Patience, Unavailable, connect
from planner.sources.airflow.deployment import read_deployment
from tests.servers import free_port
from tests.stand_in import PASSWORD, TOKEN, USER, StandIn, serving

LOGIN = Credentials("", USER, PASSWORD)


class Clock:
    """Time passes only when the client sleeps. Each thread has its own, as their sleeps overlap."""

    def __init__(self):
        self.own = threading.local()
        self.latest = 0
        self.on_sleep = lambda: None

    def now(self):
        return getattr(self.own, "now", 0)

    def sleep(self, seconds):
        self.own.now = self.now() + seconds
        self.latest = max(self.latest, self.now())
        self.on_sleep()


@pytest.fixture
def clock(monkeypatch):
    own = Clock()
    monkeypatch.setattr(module, "monotonic", own.now)
    monkeypatch.setattr(Client, "_sleep", lambda _, seconds: own.sleep(seconds))
    return own


@pytest.fixture
def airflow():
    with serving(StandIn()) as stand_in:
        yield stand_in


def outcomes(client, paths):
    def outcome(path):
        try:
            return client.get(path) and "read"
        except AirflowError as error:
            return "unavailable" if isinstance(error, Unavailable) else error.status

    return list(client.each(outcome, paths))


@pytest.mark.parametrize("outage", [502, 503, 504, 500, 429, "drop"])
@pytest.mark.slow
def test_a_sync_rides_out_45_seconds_of_outage(airflow, clock, outage):
    airflow.outage = lambda: outage if len(airflow.requests) > 20 and clock.latest < 45 else None
    with connect(airflow.url, LOGIN) as client:
        fragment = read_deployment(client, None, lambda *_: None)
    assert clock.latest >= 45
    assert sum(kind == "dag" for kind, _ in fragment.parts) == len(airflow.body("/dags")["dags"])


def test_an_airflow_that_is_restarting_is_waited_for(clock):
    port = free_port()
    with ExitStack() as servers:

        def start_after_a_while():
            if clock.latest > 45:
                servers.enter_context(serving(StandIn(2), port))

        clock.on_sleep = start_after_a_while
        with connect(f"http://127.0.0.1:{port}", LOGIN) as client:
            assert client.version == "2.11.2"


def test_a_500_on_one_path_is_given_up_on_quickly(airflow, clock):
    airflow.faults["/dags/mapped/tasks"] = [500] * 100
    with connect(airflow.url, LOGIN) as client:
        assert outcomes(client, ["/dags/mapped/tasks", "/dags/healthy/tasks"]) == [500, "read"]
    assert clock.latest < 3


def test_only_the_first_path_that_a_proxy_always_fails_gets_the_time_for_an_outage(airflow, clock):
    paths = ["/dags/mapped/tasks", "/dags/healthy/tasks", "/dags/paused/tasks"]
    airflow.faults = {path: [502] * 100 for path in paths}
    with connect(airflow.url, LOGIN) as client:
        for path in paths:
            with pytest.raises(AirflowError) as caught:
                client.get(path)
            assert (isinstance(caught.value, Unavailable), caught.value.status) == (False, 502)
    assert clock.latest < 70


@pytest.mark.parametrize("status", [500, 503])
def test_an_airflow_that_stays_down_is_waited_for_once(airflow, clock, status):
    with connect(airflow.url, LOGIN) as client:
        airflow.outage = lambda: status
        with pytest.raises(Unavailable, match="still unavailable after 1m") as caught:
            client.optional("/dags/mapped/tasks")
        asked = len(airflow.requests)
        assert set(outcomes(client, [f"/dags/d{n}/tasks" for n in range(50)])) == {"unavailable"}
    assert (caught.value.status, len(airflow.requests)) == (status, asked)


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("token", ["", TOKEN])
def test_an_expired_token_is_replaced_once_for_all_threads(airflow, status, token):
    with connect(airflow.url, Credentials(token, USER, PASSWORD)) as client:
        assert airflow.logins == (0 if token else 1)
        for _ in range(2):
            airflow.logins = 0
            airflow.expire_token(status)
            assert set(outcomes(client, ["/dags/healthy/tasks"] * 16)) == {"read"}
            assert airflow.logins == 1


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("major", [2, 3])
def test_a_stored_token_that_has_expired_gives_way_to_the_password(major, status):
    with serving(StandIn(major)) as airflow:
        airflow.expire_token(status)
        with connect(airflow.url, Credentials(TOKEN, USER, PASSWORD)) as client:
            assert client.optional("/dags")["dags"]


def test_what_the_role_may_not_read_costs_no_login(airflow):
    airflow.faults["/config"] = [403] * 5
    with connect(airflow.url, LOGIN) as client:
        assert (client.optional("/config"), airflow.logins) == (None, 1)


@pytest.mark.parametrize("status", [401, 403])
def test_a_dead_token_is_not_taken_for_a_missing_permission(airflow, status):
    with connect(airflow.url, Credentials(TOKEN)) as client:
        airflow.expire_token(status)
        with pytest.raises(Unavailable, match="Check the credentials"):
            client.optional("/config")


def test_a_wrong_password_is_tried_once(airflow):
    airflow.expire_token()
    with connect(airflow.url, Credentials(TOKEN, USER, "wrong")) as client:
        assert set(outcomes(client, ["/pools"] * 16)) == {"unavailable"}
    assert airflow.logins == 1


@pytest.mark.parametrize("outage", ["hang", "drip", "drip headers"])
def test_an_answer_that_never_ends_is_cut_off(airflow, outage):
    airflow.outage = lambda: outage
    with (
        pytest.raises(Unavailable, match="did not finish answering"),
        connect(airflow.url, LOGIN, patience=Patience(outage=60, answer=60, total=0.2)),
    ):
        pass


def everything_said(caught):
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("target", ["https://me:{}@sso.example/", "/login;jsessionid={}", "https://sso.example/#{}"])
def test_a_redirects_target_is_not_quoted(airflow, target):
    airflow.faults["/dags"], airflow.redirect_to = [302], target.format(TOKEN)
    with pytest.raises(AirflowError, match="Redirects") as caught, connect(airflow.url, LOGIN) as client:
        client.get("/dags")
    assert TOKEN not in everything_said(caught)


def test_a_redirect_to_https_names_the_address_to_use(airflow):
    secure = airflow.url.replace("http:", "https:")
    airflow.faults["/version"], airflow.redirect_to = [302], f"{secure}/api/v2/version"
    with pytest.raises(AirflowError, match=f"Use the address {secure}."), connect(airflow.url, LOGIN):
        pass


@pytest.mark.parametrize("read", [lambda text: {}[text], float])
def test_an_answer_in_the_wrong_shape_is_not_quoted(airflow, read):
    with pytest.raises(AirflowError, match="not in the shape") as caught, connect(airflow.url, LOGIN):
        read(TOKEN)
    assert TOKEN not in everything_said(caught)


def test_an_answer_that_is_not_http_is_not_quoted():
    def echo(server):
        for _ in range(3):  # The request, and the two that ask whether Airflow is up.
            with server.accept()[0] as connection:
                connection.recv(9999)
                connection.sendall(f"{TOKEN}\r\n\r\n".encode())

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=echo, args=[server], daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(Unavailable, match="not HTTP") as caught, connect(url, LOGIN, patience=Patience(0, 30)):
            pass
    assert TOKEN not in everything_said(caught)
