"""Remove secrets from pasted text."""

import re

GONE = "[removed]"
SENSITIVE = (
    r"pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|authorization|cookie|signature|sig|dsn"
    r"|(?:api|access|private|fernet|account)[_-]?key"
)
PATTERNS = [
    (r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,30}-----|\Z)", GONE),
    (r"(://[^\s/:@]{0,200}:)\S{1,500}@", rf"\1{GONE}@"),
    (r"(://)[^\s/:@]{16,500}@", rf"\1{GONE}@"),
    (r"\b(Bearer|Basic)[ \t]+[\w.~+/=-]{8,}", rf"\1 {GONE}"),
    (r"\b((?:authorization|cookie)[\"']?[ \t]*:[ \t]*)[^\n]+", rf"\1{GONE}"),
    # As Kubernetes shows a variable: its name on one line, and its value on the next.
    (
        rf"(name[\"']?:[ \t]*[\"']?\w{{0,80}}(?:{SENSITIVE})\w{{0,80}}[\"']?,?"
        rf"\s{{0,80}}[\"']?value[\"']?:[ \t]*)[^\n}}]+",
        rf"\1{GONE}",
    ),
    (
        rf"((?:{SENSITIVE})(?![a-z])[\w-]{{0,40}}\\?[\"']?[ \t]*[=:][ \t]*)(?:\\?\"[^\"\n]*\"|'[^'\n]*'|[^\s&]+)",
        rf"\1{GONE}",
    ),
    (rf"(--[\w-]{{0,40}}(?:{SENSITIVE})[ \t]+)\S+", rf"\1{GONE}"),
    (r"\beyJ[\w-]{8,}\.[\w.-]{8,}", GONE),
    (
        r"\b(?:(?:AKIA|ASIA)[0-9A-Z]{16}|gh[pousr]_\w{20,}|xox[abprs]-[\w-]{10,}|sk-[\w-]{20,}|AIza[\w-]{30,}|slotwise_[0-9a-f]{48})",
        GONE,
    ),
    (r"(hooks\.slack\.com/services/)\S+", rf"\1{GONE}"),
]
COLOURS_AND_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_secrets(text: str) -> str:
    text = COLOURS_AND_CONTROLS.sub("", text)
    for pattern, replacement in PATTERNS:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE | re.DOTALL)
    return text
