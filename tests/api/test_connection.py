from dataclasses import astuple

import pytest

from planner.store import connections, models
from planner.web import links
from tests.web.forms import submit

URL = "http://127.0.0.1:1"
TOKEN, LOGIN = {"token": "t"}, {"username": "u", "password": "p"}


@pytest.fixture(params=["api", "page"])
def save(request, api, web, plan):
    """Gives the text of the answer."""

    def through_api(**fields):
        return api.put(f"/api/v1/plans/{plan.pk}/connection/", {"url": URL} | fields).text

    def through_page(**fields):
        return submit(web, links.page("connection", plan), **{"url": URL} | fields).text

    return through_api if request.param == "api" else through_page


def stored():
    return astuple(connections._decrypted(models.Connection.objects.get())[1])


@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [
        (LOGIN, {"password": "new"}, ("", "u", "new")),
        (LOGIN, {"username": "new"}, ("", "new", "p")),
        (LOGIN, TOKEN, ("t", "u", "p")),
        (TOKEN, LOGIN, ("t", "u", "p")),
        (TOKEN | LOGIN, {"token": " "}, ("t", "u", "p")),
        (TOKEN | LOGIN, {"forget_credentials": True}, ("", "", "")),
        (TOKEN | LOGIN, {"forget_credentials": True, "token": "new"}, ("new", "", "")),
        (TOKEN | LOGIN, {"url": f"{URL}/other", "token": "new"}, ("new", "", "")),
    ],
)
def test_each_credential_that_is_left_blank_is_kept(save, first, then, expected):
    save(**first)
    save(**then)
    assert stored() == expected


@pytest.mark.parametrize(
    ("first", "then", "message"),
    [
        (TOKEN, {"password": "p"}, "Give the user name too"),
        (TOKEN, {"username": "u"}, "Give the password too"),
        (LOGIN, {"url": f"{URL}/other", "username": "u"}, "Give the password too"),
    ],
)
def test_half_a_login_is_refused_and_changes_nothing(save, first, then, message):
    save(**first)
    before = list(models.Connection.objects.values())
    assert message in save(**then)
    assert list(models.Connection.objects.values()) == before


def test_credentials_under_a_lost_key_can_be_entered_again(save, monkeypatch):
    save(**TOKEN, **LOGIN)
    monkeypatch.setenv("SLOTWISE_CREDENTIALS_KEY", "another key")
    assert "Give the user name too" in save(password="new")
    save(username="u", password="new")
    assert stored() == ("", "u", "new")


def test_options_that_a_put_leaves_out_are_kept(api, plan):
    url = f"/api/v1/plans/{plan.pk}/connection/"
    assert api.put(url, LOGIN).json()["errors"][0]["path"] == "url"
    first = api.put(url, {"url": URL, "sync_every": 5, "poll": False} | LOGIN).json()
    assert api.put(url, {"url": URL, "password": "new", "poll": None}).json() == first
    assert api.put(url, {"sync_every": 0}).json() == first | {"sync_every": 0}
