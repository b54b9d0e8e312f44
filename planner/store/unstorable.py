"""Values that a database refuses, as bad input.

Input is checked where it comes in. This is for what gets past that, such as text deep inside an imported file.
"""

import psycopg
from pydantic_core import PydanticSerializationError

from planner.plan.problems import BadInput
from planner.plan.text import HOLDS_NUL, HOLDS_SURROGATE
from planner.store.outages import causes


def refusal_for(error: BaseException | None) -> BadInput | None:
    for cause in causes(error):
        if message := _message(cause):
            return BadInput.because(message)
    return None


def _message(error: BaseException) -> str | None:
    match error:
        case UnicodeEncodeError(encoding="utf-8"):
            return f"Some text {HOLDS_SURROGATE}"
        case PydanticSerializationError() if "surrogates not allowed" in str(error):  # It has no code or cause.
            return f"Some text {HOLDS_SURROGATE}"
        case psycopg.errors.UntranslatableCharacter() | psycopg.errors.CharacterNotInRepertoire():
            return f"Some text {HOLDS_NUL}"
        case psycopg.errors.ProgramLimitExceeded() | psycopg.errors.StringDataRightTruncation():
            return "A name or value is too long for PostgreSQL to store. Shorten it."
        case psycopg.errors.NumericValueOutOfRange():
            return "A number is too large for PostgreSQL to store."
        case psycopg.DataError() if "NUL" in str(error):  # The driver's own refusal, which has no code.
            return f"Some text {HOLDS_NUL}"
    return None
