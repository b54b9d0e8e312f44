"""What to tell people about background work that failed. Every viewer can read it."""

import re

from planner.plan.problems import BadInput
from planner.sources.airflow.client import AirflowError
from planner.store.edits import Conflict
from planner.store.outages import outage_of
from planner.store.plans import Missing
from planner.store.unstorable import refusal_for

# Their messages are written for people. Any other exception may quote whatever it was working on.
EXPECTED = (BadInput, AirflowError, Missing, Conflict)
LONGEST_MESSAGE = 5000
LOGIN_IN_ADDRESS = re.compile(r"(?<=//)[^\s/]*@")


def failure_message(error: BaseException) -> str:
    if isinstance(error, EXPECTED) and str(error):
        return storable(LOGIN_IN_ADDRESS.sub("", str(error)))[:LONGEST_MESSAGE]
    if outage := outage_of(error):
        return f"{outage.cause}, or was when this ran. Run it again."
    if refusal := refusal_for(error):
        return str(refusal)
    return "Slotwise failed. The worker's log has the cause."


def storable(message: str) -> str:
    return message.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
