"""Refuse a form when what its page showed is no longer true.

A page puts `seal(facts)` in a hidden field named `seen`. Its POST works out the same facts again, under the lock
that its change takes, and passes them to `refuse_if_changed`.
"""

import json
from typing import NamedTuple

from django import forms
from django.core import signing
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from planner.store import models

FIELD = "seen"


class Fact(NamedTuple):
    label: str
    shown: str
    # What else must stay the same. Only its digest goes into the page, so it may be large or secret.
    detail: object = None


class Stale(Exception):
    """Its text says what has changed."""


def seal(facts: list[Fact]) -> str:
    return signing.Signer(salt=__name__).sign_object(_comparable(facts))


def add_to(form: forms.Form, facts: list[Fact]) -> None:
    """A bound form keeps the value that it was sent with, so correcting a typo does not make it current."""
    form.fields[FIELD] = forms.CharField(widget=forms.HiddenInput, required=False, initial=seal(facts))


def refuse_if_changed(request: HttpRequest, facts: list[Fact]) -> None:
    try:
        before = signing.Signer(salt=__name__).unsign_object(request.POST.get(FIELD, ""))
    except signing.BadSignature:
        before = {}
    now = _comparable(facts)
    if before.keys() != now.keys():
        raise Stale("Slotwise cannot tell whether this form is up to date.")
    changes = []
    for label, (shown, digest) in now.items():
        shown_before, digest_before = before[label]
        if shown != shown_before:
            changes.append(f"{label}: was {shown_before}, now {shown}.")
        elif digest != digest_before:
            changes.append(f"{label}: changed.")
    if changes:
        raise Stale(" ".join(["Something has changed since you opened this page.", *changes]))


def _comparable(facts: list[Fact]) -> dict[str, tuple[str, str]]:
    comparable = {}
    for fact in facts:
        detail = json.dumps(fact.detail, sort_keys=True)
        comparable[fact.label] = fact.shown, salted_hmac(__name__, detail, algorithm="sha256").hexdigest()[:16]
    return comparable


def latest_revision(plan: models.Plan) -> Fact:
    revision = plan.revisions.defer("effects").get(number=plan.revision)
    return Fact("Latest revision", f"{revision.number} ({revision.summary}, by {revision.author})")
