from django import forms

from planner.limits.versions import KNOWN
from planner.plan.text import MAX_BYTES


class NewPlanForm(forms.Form):
    use_required_attribute = False
    name = forms.CharField(help_text="One plan describes one Airflow deployment.")
    version = forms.CharField(
        label="Airflow version",
        required=False,
        widget=forms.TextInput({"placeholder": "{}.{}".format(*KNOWN[-1])}),
    )
    executors = forms.CharField(
        required=False,
        help_text="As in [core] executor. The first is the default.",
        widget=forms.TextInput({"placeholder": "CeleryExecutor"}),
    )


class ImportForm(forms.Form):
    file = forms.FileField(label="Plan file", required=False, help_text="YAML or JSON.")
    text = forms.CharField(
        label="Or paste it",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 10, "class": "code", "spellcheck": "false"}),
    )
    base = forms.IntegerField(required=False, min_value=0, max_value=2**31 - 1)

    def clean(self) -> None:
        if not self.errors and bool(self.cleaned_data["file"]) == bool(self.cleaned_data["text"].strip()):
            raise forms.ValidationError("Choose a file or paste a plan: one of the two.")

    def content(self) -> bytes | str:
        file = self.cleaned_data["file"]
        return file.read(MAX_BYTES + 1) if file else self.cleaned_data["text"]
