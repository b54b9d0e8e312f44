"""A job of each kind that simulates, as version 0.1 stored it."""

import json

from tests.helpers import DATA


def released():
    return json.loads((DATA / "upgrades" / "jobs-0.1.json").read_text())


def released_job(kind):
    return next(job for job in released()["jobs"] if job["kind"] == kind)
