"""Submit a page's form as a browser would, with some of its fields changed."""

from bs4 import BeautifulSoup


def post_forms(page):
    return BeautifulSoup(page, "html.parser").select("form[method=post]")


def values_of(form):
    values = {}
    for field in form.select("input[name], textarea[name], select[name]"):
        name = field["name"]
        if field.name == "textarea":
            values[name] = field.text.removeprefix("\n")
        elif field.name == "select":
            values[name] = (field.select_one("option[selected]") or field.option)["value"]
        elif field.get("type") == "checkbox":
            if field.has_attr("checked"):
                values.setdefault(name, []).append(field.get("value", "on"))
        elif field.get("type") != "file":
            values[name] = field.get("value", "")
    return values


def last_form(response):
    """The values of the page's last form, which is its main one."""
    return values_of(post_forms(response.text)[-1])


def opened(client, url):
    """The values of the form that posts back to this page."""
    forms = [form for form in post_forms(client.get(url).text) if form.get("action", url) == url]
    return values_of(forms[-1])


def submit(client, url, /, **typed):
    return client.post(url, opened(client, url) | typed, follow=True)
