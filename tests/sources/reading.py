import io

from planner.plan.parts import split
from planner.plan.read import validate
from planner.sources.files import Upload, history_of, read_files
from planner.sources.merge import blank, merge


def uploads(*contents):
    encoded = (content if isinstance(content, bytes) else content.encode() for content in contents)
    return [Upload(f"file{number}", io.BytesIO(content)) for number, content in enumerate(encoded)]


def imported(*contents, onto=None, version=None, live=()):
    fragments = [*read_files(uploads(*contents)).fragments(version), *live]
    return merge(split(validate(onto)) if onto else blank("test"), fragments, history_of(fragments), {})


def remarks(merged):
    return " ".join(text for fragment in merged.fragments for text in (*fragment.notes, *fragment.unknown))


def workers(merged):
    return {group.name: (group.queues, group.concurrency, group.replicas) for group in merged.plan.workers}
