"""Why Airflow could not be asked, in fixed words. An error's own text can quote what a server or proxy sent."""

import re

# The first that matches counts.
KNOWN_ERRORS = [
    (
        r"answered (?P<status>40[13])\b",
        "It answered {status}. Check the credentials, and that they have at least the Viewer role.",
    ),
    (
        r"answered (?P<status>3[0-9][0-9])\b",
        "It answered {status}, and redirects are not followed. Check its address, and for a login page in front of it.",
    ),
    (r"answered (?P<status>[45][0-9][0-9])\b", "It answered {status}."),
    (r"CERTIFICATE_VERIFY_FAILED", "Its TLS certificate is not trusted."),
    (r"Connection refused", "It refused the connection."),
    (r"Name or service not known|name resolution|nodename nor servname", "Its host name was not found."),
    (r"encrypted with another key", "The credentials were encrypted with another key. Enter them again."),
    (r"a character that a header cannot", "The token holds a character that a header cannot."),
    (r"is not JSON", "Its answer is not JSON. Is a login page in front of Airflow?"),
    (r"does not answer as Airflow", "It does not answer as Airflow 2 or 3 does. Is the address that of the web UI?"),
    (r"is larger than", "Its answer was too large."),
    (r"not in the shape expected", "Its answer was not in the shape expected."),
    (r"(?i)timed out|timeout|did not answer|in time|seconds", "It did not answer in time."),
    (r"Could not reach", "It could not be reached."),
]
UNKNOWN_ERROR = "A sync will show the cause."


def could_not_ask(error: str) -> str:
    return f"Airflow could not be asked: {_cause(error)}"


def _cause(error: str) -> str:
    for pattern, wording in KNOWN_ERRORS:
        if match := re.search(pattern, error):
            return wording.format(**match.groupdict())
    return UNKNOWN_ERROR
