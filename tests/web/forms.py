"""Submit a page's form as a browser would, with some of its fields changed."""

from django.forms import CheckboxInput


def opened(client, url):
    form = client.get(url).context["form"]
    values = {field.name: field.value() for field in form}
    checkboxes = {field.name for field in form if isinstance(field.field.widget, CheckboxInput)}
    return {name: value for name, value in values.items() if value is not None and (value or name not in checkboxes)}


def submit(client, url, /, **typed):
    return client.post(url, opened(client, url) | typed, follow=True)
