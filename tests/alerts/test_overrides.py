"""An override changes what it states and nothing else, and pages show what the rules hold."""

import pytest
import yaml

from planner.alerts import prometheus
from planner.alerts.model import Alert, Suggestions, Window
from planner.alerts.overrides import overridden
from planner.alerts.thresholds import suggest
from planner.limits.usage import usage
from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.plan.schema import AlertOverride
from planner.rules.review import review
from planner.store import models
from planner.web import links
from tests.helpers import dag, document, task
from tests.web.forms import last_form, opened

NIGHT = Window(days=[0], start_minute=60, minutes=90, warn_after_s=2000, page_after_s=3000, no_progress_after_s=400)
SUGGESTED = Alert(
    state="scheduled",
    resource="p",
    warn_after_s=240,
    page_after_s=300,
    no_progress_after_s=90,
    windows=[NIGHT],
    reason="",
)
WAREHOUSE = {"state": "scheduled", "resource": "warehouse"}


@pytest.mark.parametrize(
    ("stated", "other_times", "at_night"),
    [
        ({"page_after": 900}, (240, 900, 90), (2000, 3000, 400)),
        ({"page_after": 5000}, (240, 5000, 90), (2000, 5000, 400)),
        ({"page_after": 200}, (160, 200, 90), (2000, 3000, 400)),
        ({"warn_after": 100}, (100, 300, 90), (2000, 3000, 400)),
        ({"warn_after": 800, "page_after": 500}, (400, 500, 90), (2000, 3000, 400)),
        ({"warn_after": 300}, (240, 300, 90), (2000, 3000, 400)),
        ({"no_progress_after": 120}, (240, 300, 120), (2000, 3000, 400)),
        ({"page_after": 1000, "at_all_times": True}, (240, 1000, 90), (800, 1000, 400)),
    ],
)
def test_only_what_is_stated_changes_and_the_warning_is_exported(stated, other_times, at_night):
    alert = overridden(SUGGESTED, AlertOverride(state="scheduled", resource="p", **stated))
    levels = [(own.warn_after_s, own.page_after_s, own.no_progress_after_s) for own in (alert, *alert.windows)]
    assert levels == [other_times, at_night]
    rules = yaml.safe_load(prometheus.rules_file(Suggestions([alert]), "plan"))["groups"][0]["rules"]
    (warning,) = (rule["expr"] for rule in rules if rule["labels"].get("severity") == "warn")
    assert f"> {other_times[0]}" in warning
    assert f"> {at_night[0]}" in warning


def test_an_override_of_what_the_plan_does_not_use_starts_from_the_rule_for_any_other():
    override = {"state": "queued", "resource": "elsewhere", "warn_after": "1m"}
    result = review(validate(document(dag("d", task("t"))) | {"alert_overrides": [override]}))
    load = result.load
    (alert,) = (own for own in suggest(result, usage(load)).alerts if own.overridden)
    assert (alert.warn_after_s, alert.page_after_s) == (60, 300)


def test_an_override_has_to_state_a_threshold():
    with pytest.raises(BadInput, match="at least one of page_after"):
        validate(document() | {"alert_overrides": [WAREHOUSE]})


def test_the_form_shows_the_effect_of_just_what_it_then_saves(web, plan):
    page = links.page("alert", plan, key="scheduled/warehouse")
    url = web.get(page).context["override_url"]
    blank = opened(web, url)
    assert (blank["resource"], blank["warn_after"], blank["page_after"]) == ("warehouse", "", "")
    first = web.post(url, blank | {"page_after": "100s"})
    assert "1m20s" in first.text
    second = web.post(url, last_form(first) | {"page_after": "1h2m3s"})
    assert "1h2m3s" in second.text
    assert not models.AlertOverride.objects.exists()
    assert web.post(url, last_form(second)).status_code == 302
    assert models.AlertOverride.objects.get().data == WAREHOUSE | {"page_after": 3723}
    assert "has waited 1h2m3s" in web.get(page).text
    assert ">1h2m3s<" in web.get(links.page("alerts", plan)).text
    deleting = web.get(links.page("delete", plan, "alert_override", key="scheduled/warehouse"))
    (change,) = deleting.context["threshold_changes"]
    assert (change.before.overridden, change.after.overridden) == (True, False)


def test_a_dry_run_gives_the_thresholds_before_and_after(api, plan):
    url = f"/api/v1/plans/{plan.pk}"
    now = api.get(f"{url}/alerts/?resource=warehouse").json()["results"][0]
    answer = api.post(f"{url}/alert_overrides/?dry_run=true", WAREHOUSE | {"page_after": 50}).json()
    (change,) = answer["outcome"]["thresholds"]
    assert change["before"] == now == api.get(f"{url}/alerts/?resource=warehouse").json()["results"][0]
    assert (change["after"]["warn_after_s"], change["after"]["page_after_s"]) == (40, 50)
