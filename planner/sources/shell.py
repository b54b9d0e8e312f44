"""A shell script as the simple commands in it. Nothing is run or expanded."""

import re
import shlex

from planner.plan.text import MAX_DEPTH

# It stands for text that only the running container knows.
UNKNOWN_TEXT = "${}"
SUBSTITUTION = re.compile(r"\$?\(\([^()]*\)\)|\$\([^()]*\)|`[^`\n]*`")
WORD = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()<>'"\\])+"""
TOKEN = re.compile(
    rf"""(?P<ignored>[^\S\n]+|\\\n|\#[^\n]*|(?:\d?[<>]{{1,3}}&?|&>>?)[ \t]*{WORD}|\(\))"""
    rf"""|(?P<separator>[;&|()\n])|(?P<word>{WORD})|(?P<stray>.)""",
    re.DOTALL,
)


def commands_in(script: str) -> list[list[str]]:
    """Each command as its words, without quotes, comments and redirections."""
    for _ in range(MAX_DEPTH):
        script, replaced = SUBSTITUTION.subn(UNKNOWN_TEXT, script)
        if not replaced:
            break
    commands: list[list[str]] = [[]]
    for token in TOKEN.finditer(script):
        if token["word"]:
            commands[-1] += arguments_of(token["word"])
        elif token["separator"]:
            commands.append([])
        elif token["stray"]:  # A quote that is never closed leaves the rest in doubt.
            commands.append([UNKNOWN_TEXT])
            break
    return [command for command in commands if command]


def arguments_of(command: object) -> list[str]:
    """A container's command. Docker splits one that is given as text, but no shell reads it."""
    if isinstance(command, list):
        return [str(word) for word in command]
    try:
        return shlex.split(str(command or "").replace("\\\n", " "))
    except ValueError:
        return [UNKNOWN_TEXT]
