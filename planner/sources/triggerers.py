"""What the triggerers' command lines add to the settings."""

from planner.layers.layer import Place
from planner.plan.parts import SETTINGS, checked_part
from planner.sources.config import TRIGGER_QUEUES, Config
from planner.sources.containers import is_unknown
from planner.sources.loose import whole
from planner.sources.reading import Reading

# None stands for an option that is set, or may be, to a value that is not known.
Options = dict[str, str | None]
NAMES = {"--capacity": "capacity", "--queues": "queues"}


def triggerer_options(arguments: list[str]) -> Options:
    options: Options = {}
    words = iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in NAMES:
            if not equals:
                value = next(words, "")
            options[NAMES[flag]] = None if is_unknown(value) else value
        elif is_unknown(flag):  # It may hold any option.
            options.setdefault("queues", None)
    return options


def describe_triggerers(triggerers: list[Options], settings: Config, reading: Reading) -> None:
    """Given the options of every triggerer. A plan has one capacity for all, so it takes the smallest."""
    capacities = [whole(options["capacity"]) for options in triggerers if "capacity" in options]
    if None in capacities:
        how = "It comes from a variable. Type it in the plan's settings."
        reading.ask("airflow.triggerer_capacity", how, Place(*SETTINGS, "triggerer_capacity"))
    elif capacities:
        smallest = min(capacity or 0 for capacity in capacities)
        reading.settings.update(checked_part(SETTINGS, {"triggerer_capacity": smallest}))
    lists = [options.get("queues", "") for options in triggerers]
    # Airflow refuses --queues unless they are enabled. Once they are, a triggerer without it runs no task's trigger.
    if triggerers and None not in lists and (any(lists) or settings.is_on(TRIGGER_QUEUES)):
        queues = {queue.strip() for stated in lists for queue in str(stated).split(",")} - {""}
        reading.settings.update(checked_part(SETTINGS, {"triggerer_queues": sorted(queues)}))
