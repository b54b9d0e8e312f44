"""The schemas of bodies that do not go through a serializer."""

from typing import Any, get_args

from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import TypeAdapter

from planner.plan.parts import KINDS, OWN_SETTINGS
from planner.plan.read import PLAN
from planner.rules.finding import SEVERITIES, VERDICTS
from planner.rules.headlines import Status

Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}
WHOLE: Schema = {"type": "integer"}
NUMBER: Schema = {"type": "number"}
FLAG: Schema = {"type": "boolean"}


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def title(kind: str) -> str:
    return kind.title().replace("_", "")


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def many(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def maybe(value: Schema) -> Schema:
    return {"anyOf": [value, {"type": "null"}]}


def schema_of(options: type) -> Schema:
    """A reference to the schema of a dataclass, which is added to the shared ones."""
    described = TypeAdapter(options).json_schema(ref_template="#/components/schemas/{model}")
    SCHEMAS.update(described.pop("$defs", {}) | {options.__name__: described})
    return ref(options.__name__)


BRIEF = {"rule": TEXT, "severity": {"enum": list(SEVERITIES)}, "resource": TEXT, "message": TEXT}
FINDING = BRIEF | {
    "id": TEXT,
    "consequence": TEXT,
    "fixes": many(TEXT),
    "caused_by": maybe(TEXT),
    "waiver": maybe({"type": "object"}),
    "docs": TEXT,
    "tasks": many(TEXT),
}
SUMMARY = {
    "summary": TEXT,
    "status": {"enum": list(get_args(Status))},
    "verdicts": record(**dict.fromkeys((*VERDICTS, "waived", "paused"), WHOLE)),
    "notes": many(TEXT),
}
EFFECT = record(count=WHOLE, findings=many(record(**BRIEF, task_count=WHOLE)))
OUTCOME = {
    "revision": WHOLE,
    "dry_run": FLAG,
    "change_count": WHOLE,
    "changes": many(ref("Change")),
    "overruled": many(TEXT),
    "effects": ref("Effects"),
    "thresholds": many(record(state=TEXT, resource=TEXT, before=maybe(ref("Alert")), after=maybe(ref("Alert")))),
}
ALERT = {"state": {"enum": ["scheduled", "queued"]}, "resource": TEXT, "reason": TEXT}
SCHEMAS = {
    "Errors": record(errors=many(record(message=TEXT, path=TEXT, line=maybe(WHOLE), file=TEXT)), error_count=WHOLE),
    "StoredPlan": record(id=WHOLE, name=TEXT, revision=WHOLE, changed_at=TEXT, **SUMMARY),
    "Finding": record(**FINDING),
    "StoredFinding": record(**FINDING, task_count=WHOLE),
    "Verdict": record(task=TEXT, verdict={"enum": list(VERDICTS)}, max_concurrent=WHOLE, binding_limit=TEXT),
    "Unwatched": record(**ALERT),
    "Alert": record(
        **ALERT,
        **dict.fromkeys(("warn_after_s", "page_after_s", "for_s", "normal_wait_s"), NUMBER),
        basis={"enum": ["history", "forecast", "configuration"]},
        samples=WHOLE,
        assumed_durations=FLAG,
        capacity_problem=FLAG,
        few_samples=FLAG,
        overridden=FLAG,
        no_progress_after_s=maybe(NUMBER),
        timezone=TEXT,
        windows=many({"type": "object"}),
    ),
    "Report": record(
        **SUMMARY,
        findings=many(ref("Finding")),
        tasks=many(ref("Verdict")),
        alerts=many(ref("Alert")),
        unwatched=many(ref("Unwatched")),
    ),
    "Change": record(
        kind=TEXT,
        key=TEXT,
        action={"enum": ["added", "changed", "removed"]},
        before=maybe({"type": "object"}),
        after=maybe({"type": "object"}),
    ),
    "Effects": record(added=EFFECT, cleared=EFFECT, changed=EFFECT),
    "Source": record(kind=TEXT, name=TEXT, summary=TEXT, notes=many(TEXT), unknown={"type": "object"}),
    "Job": record(
        id=WHOLE,
        kind=TEXT,
        arguments={"type": "object"},
        author=TEXT,
        revision=WHOLE,
        status={"enum": ["queued", "running", "done", "failed", "cancelled"]},
        stale=FLAG,
        progress=NUMBER,
        message=TEXT,
        created_at=TEXT,
        result=maybe({"type": "object"}),
    ),
    "Outcome": record(**OUTCOME),
    "Imported": record(id=maybe(WHOLE), name=TEXT, created=FLAG, **OUTCOME, **SUMMARY, findings=many(ref("Finding"))),
    "Revision": record(
        number=WHOLE,
        author=TEXT,
        created_at=TEXT,
        summary=TEXT,
        change_count=WHOLE,
        effects=ref("Effects"),
        overruled=many(TEXT),
    ),
}

DRY_RUN = OpenApiParameter("dry_run", bool, description="Show what would change, and save nothing.")
IF_MATCH = OpenApiParameter(
    "If-Match",
    str,
    OpenApiParameter.HEADER,
    description="The revision (ETag) that you read. The change is refused if it would overwrite a later one.",
)


def documented(
    name: str,
    answer: Schema | None,
    *,
    body: Schema | None = None,
    statuses: tuple[int, ...] = (200,),
    **extra: Any,
) -> Any:
    extra.setdefault("request", body and dict.fromkeys(("application/json", "application/yaml"), body))
    files = {
        (200, media): {"type": "object"} if media.endswith(("json", "yaml")) else TEXT
        for media in extra.pop("files", ())
    }
    responses: dict[Any, Any] = dict.fromkeys(() if files else statuses, answer)
    return extend_schema(
        operation_id=name, responses=responses | files | {"4XX": ref("Errors"), "5XX": ref("Errors")}, **extra
    )


def lists(name: str, item: Schema, **extra: Any) -> Any:
    page = record(count=WHOLE, next=maybe(TEXT), previous=maybe(TEXT), results=many(item))
    return documented(name, page, parameters=[OpenApiParameter(key, int) for key in ("page", "page_size")], **extra)


def changes_plan(name: str, answer: Schema, **extra: Any) -> Any:
    return documented(name, answer, parameters=[DRY_RUN, IF_MATCH], **extra)


def add_plan_schemas(result: Schema, **_: Any) -> Schema:
    plan = PLAN.json_schema(ref_template="#/components/schemas/{model}")
    found = plan.pop("$defs")
    own = {name: dict(found[kind.schema.__name__]["properties"]) for name, kind in KINDS.items()}
    own["settings"] = {key: plan["properties"][key] for key in OWN_SETTINGS} | found["Airflow"]["properties"]
    own["task"]["dag_id"] = own["dag"]["dag_id"]
    del own["dag"]["tasks"]
    for name, properties in own.items():
        required = [*found[KINDS[name].schema.__name__]["required"]] if name in KINDS else ["name"]
        part = {"type": "object", "properties": properties}
        found[f"{title(name)}Patch"] = part
        found[f"{title(name)}Part"] = part | {"required": required + ["dag_id"] * (name == "task")}
    result["components"].setdefault("schemas", {}).update(found | SCHEMAS | {"Plan": plan})
    return result
