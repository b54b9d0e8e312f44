"""What is still unknown: the questions of each source, less those that another source or a person has answered."""

from planner.layers.layer import ALL_OF, UNKNOWN_QUEUES, Layer, Place, Question, Stack
from planner.layers.overlay import Basis, Level, levels_of, resolve
from planner.plan.schedule import UNKNOWN
from planner.wording import listing


def open_questions(layer: Layer, stack: Stack) -> dict[str, str]:
    """Each thing that is unknown, with the way to supply it."""
    stating = [level for level in levels_of(stack) if level.basis is not Basis.GUESSED]
    kinds = {source.kind for source in stack.sources}
    still_open = {}
    for question in layer.questions:
        unanswered = [place for place in question.places if not _is_stated(place, stating)]
        if kinds.isdisjoint(question.answered_by) and (unanswered or not question.places):
            still_open[_worded(question, unanswered)] = question.how
    return still_open


def _is_stated(place: Place, stating: list[Level]) -> bool:
    values = resolve(place.ref, stating).values
    value = values.get(place.field)
    if place.field == "execution_delta" and values.get("execution_date_fn"):
        return True  # It is known to have a function instead.
    if place.field in ALL_OF.values():
        return value is True
    return value is not None and (place.field, value) not in (("queues", UNKNOWN_QUEUES), ("schedule", UNKNOWN))


def _worded(question: Question, unanswered: list[Place]) -> str:
    if question.names_its_parts:
        return question.what.format(listing([place.key for place in unanswered]))
    return question.what
