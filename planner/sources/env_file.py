"""Files of environment variables."""

import io

from dotenv.parser import parse_stream

from planner.plan.problems import BadInput
from planner.sources.interpolation import interpolate


def read_dotenv(text: str) -> dict[str, str | None]:
    """Python or shell code can begin as such a file does, so every line has to be a variable."""
    variables: dict[str, str | None] = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.error:
            statement = binding.original.string
            line = binding.original.line + statement[: len(statement) - len(statement.lstrip())].count("\n")
            raise BadInput.because("This begins as a .env file does, but this line is not NAME=value.", line=line)
        if binding.key:
            # With python-dotenv's own interpolation, a file could read this process's environment.
            variables[binding.key] = binding.value and interpolate(binding.value, variables)
    return variables
