import io
import json

from planner.cli.importing import combine
from planner.layers.questions import open_questions
from planner.sources.files import Upload, read_files
from planner.sources.intake import Intake


def uploads(*contents):
    encoded = (content if isinstance(content, bytes) else content.encode() for content in contents)
    return [Upload(f"file{number}", io.BytesIO(content)) for number, content in enumerate(encoded)]


def imported(*contents, onto=None, version=None, live=None):
    """As `slotwise import` does it. `onto` is a plan file's document."""
    plan_files = [json.dumps(onto)] if onto else []
    return combine(Intake(read_files(uploads(*contents, *plan_files)), live, version))


def named(files):
    return combine(Intake(read_files([Upload(name, io.BytesIO(text.encode())) for name, text in files.items()])))


def unknowns(merged):
    return [what for layer in merged.read for what in open_questions(layer, merged.stack)]


def remarks(merged):
    return " ".join([*(note for layer in merged.read for note in layer.notes), *unknowns(merged)])


def workers(merged):
    return {group.name: (group.queues, group.concurrency, group.replicas) for group in merged.plan.workers}
