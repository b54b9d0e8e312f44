"""False pages and time to page, against simpler rules: `python -m tests.benchmarks.alerts`."""

import statistics
from collections import defaultdict
from dataclasses import replace

import numpy as np

from planner.alerts import replay
from planner.alerts.ages import polls, waits_by_resource
from planner.alerts.model import LEAST_STALL
from planner.plan.read import validate
from tests.alerts import workloads
from tests.alerts.test_history import suggestions_for
from tests.alerts.workloads import FAULT_LENGTH, START, WEEK

SEEDS = range(400, 430)  # None of these was used to choose the constants of the fit.


def page_times(rules, history):
    every, times = list(waits_by_resource(history)), polls(START + 3 * WEEK, START + 4 * WEEK)
    return [f.start.timestamp() for f in replay.firings(rules, every, times) if f.severity == "page"]


def with_worst_stall(rules, training):
    """Adds a no-progress rule that owes nothing to our fit: the longest that each resource went without a start."""
    worst = {}
    for waits in waits_by_resource(training):
        stalls = waits.gauges(waits.end[waits.served] - 1e-3)[1]
        worst[waits.state, waits.resource] = max(stalls.max(), LEAST_STALL)
    return lambda waits: replace(rules(waits), no_progress_after_s=worst[waits.state, waits.resource])


def trial(kind, seed):
    """For each set of rules: its pages in a week with no fault, and its delay for each fault in the same week."""
    faults = workloads.faults_for(np.random.default_rng(seed), START + 3 * WEEK)
    training = workloads.history(kind, seed, 21)
    quiet, faulty = (workloads.history(kind, seed + 1000, 7, START + 3 * WEEK, own) for own in ((), faults))
    sets = replay.rule_sets(suggestions_for(training, validate(workloads.plan_document())), training)
    sets["Worst wait and worst stall seen"] = with_worst_stall(sets["Worst wait seen for each resource"], training)
    for name, rules in sets.items():
        pages = page_times(rules, faulty)
        delays = [min([FAULT_LENGTH, *(page - begins for page in pages if page >= begins)]) for _, _, begins in faults]
        yield name, len(page_times(rules, quiet)), delays


def report(title, false_pages, delays):
    means = {name: (statistics.mean(false_pages[name]), statistics.mean(delays[name]) / 60) for name in delays}
    rivals = [minutes for name, (pages, minutes) in means.items() if name != replay.OURS and pages <= 1]
    print(
        f"{title}: "
        + (f"{min(rivals) / means[replay.OURS][1]:.2f} times sooner" if rivals else "no baseline keeps the budget")
    )
    for name, (pages, minutes) in means.items():
        print(f"  {name:62} {pages:6.2f} false pages a week, {minutes:5.1f} minutes to page")


if __name__ == "__main__":
    all_pages, all_delays = defaultdict(list), defaultdict(list)
    for kind in workloads.KINDS:
        false_pages, delays = defaultdict(list), defaultdict(list)
        for name, pages, own in (row for seed in SEEDS for row in trial(kind, seed)):
            for counts, times in ((false_pages, delays), (all_pages, all_delays)):
                counts[name].append(pages)
                times[name] += own
        report(kind, false_pages, delays)
    report("All four", all_pages, all_delays)
