from django import forms

from planner.limits.versions import KNOWN

NEWEST_VERSION = ".".join(str(number) for number in KNOWN[-1])


class NewPlanForm(forms.Form):
    use_required_attribute = False
    name = forms.CharField(help_text="One plan describes one Airflow deployment.")
    version = forms.CharField(
        label="Airflow version",
        required=False,
        widget=forms.TextInput({"placeholder": NEWEST_VERSION}),
    )
    executors = forms.CharField(
        required=False,
        help_text="As in [core] executor. The first is the default.",
        widget=forms.TextInput({"placeholder": "CeleryExecutor"}),
    )


class ImportForm(forms.Form):
    """Its files are read from the request: Django's file field takes only one."""

    text = forms.CharField(
        label="Or paste one",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 7, "class": "code", "spellcheck": "false"}),
    )
    plan = forms.CharField(
        required=False,
        help_text="A new name creates a new plan. Leave it blank to use the name in the plan file.",
        widget=forms.TextInput({"list": "known-plans", "autocomplete": "off"}),
    )
    airflow_version = forms.CharField(
        required=False, help_text="Only needed if the files do not say. It decides how old option names are read."
    )
    base = forms.IntegerField(required=False, min_value=0, max_value=2**31 - 1)
