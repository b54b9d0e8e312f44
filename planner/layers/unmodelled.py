"""What Airflow reports that bears on when work runs, and that the model leaves out. No source sees all of it."""

from enum import StrEnum

from planner.layers.kinds import SourceKind


class Unmodelled(StrEnum):
    """The values are written into a plan's not_modelled."""

    HIDDEN_TARGET = "a wait or trigger whose target no source shows"
    TEMPLATED_TARGET = "a wait or trigger that is decided at run time"
    AWAITED_STATE = "a wait for a state other than success"
    SUB_DAG = "a sub-DAG"
    WEIGHT_RULE = "a custom weight rule"
    TRIGGER_RULE = "an unknown trigger rule"
    RETRY_POLICY = "a retry policy"
    PARTITIONS = "partitioned assets"
    ASSET_CONDITION = "a condition on assets that could not be read"
    DRAINING = "being drained"
    PAUSED_BACKFILL = "a paused backfill"


# A source that states not_modelled has looked for all but these.
CANNOT_SEE = {
    SourceKind.AIRFLOW: {Unmodelled.RETRY_POLICY},
    SourceKind.SERIALIZED: {Unmodelled.DRAINING, Unmodelled.PAUSED_BACKFILL, Unmodelled.AWAITED_STATE},
}
EVERY_REASON = frozenset(reason.value for reason in Unmodelled)


def as_field(reasons: list[Unmodelled]) -> list[str] | None:
    return sorted({reason.value for reason in reasons}) or None


def not_refuted_by(kind: SourceKind, reasons: list[str]) -> list[str]:
    """Those that this source has no way to see. A person's own words are among them."""
    return [reason for reason in reasons if reason not in EVERY_REASON or reason in CANNOT_SEE.get(kind, ())]
