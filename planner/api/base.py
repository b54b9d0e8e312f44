"""What the endpoints share."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from pydantic import TypeAdapter, ValidationError
from rest_framework.generics import GenericAPIView
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.outcomes import OutcomeReport, outcome_report
from planner.plan.problems import BadInput
from planner.sources.loose import whole
from planner.store import models
from planner.store.edits import Edit, Outcome
from planner.store.reviews import with_current_findings

FLAG = TypeAdapter(bool)


class Endpoint(GenericAPIView[Any]):
    change_options: tuple[str, ...] = ("dry_run",)  # The query parameters that a change may have.

    @cached_property
    def plan(self) -> models.Plan:
        return with_current_findings(get_object_or_404(models.Plan, pk=self.kwargs["plan_id"]))

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.method not in SAFE_METHODS:
            self._refuse_unknown_parameters()

    def _refuse_unknown_parameters(self) -> None:
        """A misspelt or unsupported dry_run must not turn a preview into a real change."""
        known = {*self.change_options, "format"}
        if "dry_run" in known and self.flag("dry_run"):
            known.add("changes_page")  # A dry run saves no revision whose changes could be paged through.
        for name in self.request.query_params:
            if name not in known:
                taken = ", ".join(self.change_options) or "a body"
                raise BadInput.because(f"This request takes only: {taken}.", (name,))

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
        """The revision that the client read, if it says."""
        tag = self.request.headers.get("If-Match", "*").removeprefix("W/").strip('"')
        if tag == "*":
            return None
        if not tag.isdecimal() or len(tag) >= 10:
            raise BadInput.because("Expected a revision number, as the ETag gives it.", ("If-Match",))
        return int(tag)

    @property
    def edit(self) -> Edit:
        return Edit(self.plan, self.author, self.base, self.flag("dry_run"))

    def paged(self, rows: QuerySet[Any], report: Callable[[Any], Any]) -> Response:
        page = self.paginate_queryset(self.filter_queryset(rows)) or []
        return self.get_paginated_response([report(row) for row in page])

    def outcome_json(self, outcome: Outcome) -> OutcomeReport:
        return outcome_report(outcome, self.flag("dry_run"), self.number("changes_page", 1))

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        if "plan" in self.__dict__:
            response["ETag"] = f'"{self.plan.revision}"'
        return super().finalize_response(request, response, *args, **kwargs)
