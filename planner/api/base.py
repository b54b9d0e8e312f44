"""What the endpoints share."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from pydantic import TypeAdapter, ValidationError
from rest_framework.generics import GenericAPIView
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response

from planner.plan.parts import change_json
from planner.plan.problems import BadInput
from planner.sources.loose import whole
from planner.store import models
from planner.store.override_effects import threshold_changes
from planner.store.plans import Edit, Outcome, freshen

MOST_CHANGES = 1000
FLAG = TypeAdapter(bool)


class Endpoint(GenericAPIView[Any]):
    change_options: tuple[str, ...] = ("dry_run",)

    @cached_property
    def plan(self) -> models.Plan:
        return freshen(get_object_or_404(models.Plan, pk=self.kwargs["plan_id"]))

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # A misspelt or unsupported dry_run must not turn a preview into a real change.
        if request.method not in SAFE_METHODS:
            for name in request.query_params.keys() - {*self.change_options, "format", *self._paging}:
                raise BadInput.because(
                    f"This request takes only: {', '.join(self.change_options) or 'a body'}.", (name,)
                )

    @property
    def _paging(self) -> tuple[str, ...]:
        """A dry run saves no revision to page through, so its own changes can be paged."""
        return ("changes_page",) if "dry_run" in self.change_options and self.flag("dry_run") else ()

    @property
    def author(self) -> str:
        return self.request.user.get_username()

    def flag(self, name: str) -> bool:
        try:
            return FLAG.validate_python(self.request.query_params.get(name, False))
        except ValidationError:
            raise BadInput.because("Expected true or false.", (name,)) from None

    def number(self, name: str, default: int) -> int:
        number = whole(self.request.query_params.get(name, default))
        if number is None:
            raise BadInput.because("Expected a whole number.", (name,))
        return number

    @property
    def base(self) -> int | None:
        tag = self.request.headers.get("If-Match", "*").removeprefix("W/").strip('"')
        if tag != "*" and not (tag.isdecimal() and len(tag) < 10):
            raise BadInput.because("Expected a revision number, as the ETag gives it.", ("If-Match",))
        return None if tag == "*" else int(tag)

    @property
    def edit(self) -> Edit:
        return Edit(self.plan, self.author, self.base, self.flag("dry_run"))

    def paged(self, rows: QuerySet[Any], as_json: Callable[[Any], Any]) -> Response:
        page = self.paginate_queryset(self.filter_queryset(rows)) or []
        return self.get_paginated_response([as_json(row) for row in page])

    def outcome_json(self, outcome: Outcome) -> dict[str, Any]:
        first = max(self.number("changes_page", 1) - 1, 0) * MOST_CHANGES
        return {
            "revision": outcome.plan.revision,
            "dry_run": self.flag("dry_run"),
            "change_count": len(outcome.changes),
            "changes": [change_json(change) for change in outcome.changes[first : first + MOST_CHANGES]],
            "overruled": outcome.overruled,
            "effects": outcome.effects,
            "thresholds": list(map(asdict, threshold_changes(outcome))) if self.flag("dry_run") else [],
        }

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        if "plan" in self.__dict__:
            response["ETag"] = f'"{self.plan.revision}"'
        return super().finalize_response(request, response, *args, **kwargs)
