"""One stored plan, worked on through the API as a script would."""

import json
from contextlib import contextmanager

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test.client import MULTIPART_CONTENT

from planner.store import jobs


class Site:
    def __init__(self, api, name="prod", plan_id=None):
        self.api = api
        self.id = plan_id or api.post("/api/v1/plans/", {"name": name}).json()["id"]
        self.url, self.pages = f"/api/v1/plans/{self.id}", f"/plans/{self.id}"

    def _answer(self, response):
        assert response.status_code < 300, response.text
        return response.json()

    def get(self, path):
        return self._answer(self.api.get(f"{self.url}/{path}/"))

    def has(self, path):
        return self.api.get(f"{self.url}/{path}/").status_code == 200

    def add(self, path, /, **fields):
        return self._answer(self.api.post(f"{self.url}/{path}/", fields))

    def put(self, path, /, **fields):
        return self._answer(self.api.put(f"{self.url}/{path}/", fields))

    def type(self, path, /, **fields):
        return self._answer(self.api.patch(f"{self.url}/{path}/", fields))

    def delete(self, path):
        return self._answer(self.api.delete(f"{self.url}/{path}/"))

    def upload(self, name, content, query=""):
        """With no name, the file is the request's body."""
        if name is None:
            return self._answer(self.api.post(f"{self.url}/sources/{query}", content))
        files = {"files": [SimpleUploadedFile(name, content.encode())]}
        return self._answer(self.api.post(f"{self.url}/sources/{query}", files, MULTIPART_CONTENT))

    def replace_with(self, document):
        return self._answer(self.api.post("/api/v1/plans/import/", document))

    def sync(self, query=""):
        job = self.api.post(f"{self.url}/sync/{query}")
        jobs.perform(self._answer(job)["id"])
        return self.api.get(job["Location"]).json()

    def export(self):
        return self.get("export")

    def revisions(self):
        return self.get("revisions")["results"]

    def rules(self):
        return {finding["rule"] for finding in self.get("findings")["results"]}

    def source(self, kind):
        return next(source for source in self.get("sources")["results"] if source["kind"] == kind)


@contextmanager
def without_dags(airflow, *dag_ids):
    listed = airflow.body("/dags")["dags"]
    every = list(listed)
    listed[:] = [dag for dag in every if dag_ids and dag["dag_id"] not in dag_ids]
    yield
    listed[:] = every


def task_in(airflow, dag_id, task_id):
    return next(task for task in airflow.body(f"/dags/{dag_id}/tasks")["tasks"] if task["task_id"] == task_id)


def serialized(dag_id, *tasks, version=1, **dag):
    """A serialized_dag row. Each task is a mapping of its fields."""
    own = {"_dag_id" if version == 1 else "dag_id": dag_id, "timezone": "UTC", "tasks": list(tasks), **dag}
    return json.dumps([{"dag_id": dag_id, "data": {"__version": version, "dag": own}}])
