"""The manual, served from the same Markdown files that the repository has."""

import re
from functools import cache

import markdown
from django.conf import settings
from django.http import FileResponse, Http404, HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.utils.safestring import mark_safe

FOLDER = settings.ASSETS / "docs"


@cache
def _titles() -> dict[str, str]:
    titles = {}
    for file in sorted(FOLDER.glob("*.md")):
        first_line = file.read_text("utf-8").partition("\n")[0]
        titles[file.name] = first_line.lstrip("# ")
    return titles


@cache
def _rendered(name: str) -> str:
    html = markdown.markdown((FOLDER / name).read_text("utf-8"), extensions=["tables", "fenced_code", "toc"])
    return re.sub(r"(?s)<table>.*?</table>", r'<div class="scroll" tabindex="0">\g<0></div>', html)


def page(request: HttpRequest, name: str) -> HttpResponseBase:
    if name in (file.name for file in FOLDER.glob("*.png")):
        return FileResponse((FOLDER / name).open("rb"))
    if name not in _titles():
        raise Http404
    return render(request, "manual.html", {"titles": _titles(), "name": name, "html": mark_safe(_rendered(name))})
