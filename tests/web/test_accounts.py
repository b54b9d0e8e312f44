import pytest

from planner.store import accounts, models

PASSWORDS = {"password1": "a long password", "password2": "a long password"}


@pytest.mark.django_db
def test_the_setup_link_works_once_and_lands_on_the_plans(client, django_user_model):
    link = f"/setup/{accounts.setup_code()}/"
    assert "terminal" in client.get("/login/").text
    assert client.post("/setup/guess/", {"username": "a"} | PASSWORDS).status_code == 404
    assert "<h1>Plans</h1>" in client.post(link, {"username": "a"} | PASSWORDS, follow=True).text
    assert django_user_model.objects.get().is_superuser
    assert client.post(link, {"username": "b"} | PASSWORDS).status_code == 404
    django_user_model.objects.all().delete()
    assert client.get(link).status_code == 404


def test_there_is_no_link_once_createsuperuser_has_run(client, owner):
    assert accounts.setup_code() is None
    assert "terminal" not in client.get("/login/").text


def test_login_is_needed(client, plan):
    assert client.get(f"/plans/{plan.pk}/").url.startswith("/login/")
    assert client.get("/api/v1/plans/").status_code == 401
    assert client.get("/healthz").status_code == 200


def test_guessing_is_locked_out(client, owner):
    for _ in range(10):
        client.post("/login/", {"username": "owner", "password": "guess"})
    assert client.post("/login/", {"username": "owner", "password": "a long password"}).status_code == 429


def test_a_token_is_shown_once_and_can_be_revoked(web):
    token = web.post("/tokens/", {"label": "pipeline"}).context["token"]
    assert token not in web.get("/tokens/").text + str(models.ApiToken.objects.values())
    headers = {"Authorization": f"Token {token}"}
    assert web.get("/api/v1/plans/", headers=headers).status_code == 200
    web.post(f"/tokens/{models.ApiToken.objects.get().pk}/revoke/")
    assert web.get("/api/v1/plans/", headers=headers).status_code == 401
