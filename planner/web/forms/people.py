"""Forms for accounts and API tokens."""

from typing import Any

from django import forms
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.password_validation import validate_password

from planner.store.roles import Role


def _role_field() -> forms.Field:
    return forms.TypedChoiceField(
        choices=[(role.name, role.name) for role in Role],
        coerce=Role.__getitem__,
        help_text="A viewer can only read. An editor changes plans, runs jobs and opens cases. "
        "An admin also manages people and connections, and deletes plans and cases.",
    )


class AccountForm(UserCreationForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["username"].help_text = ""
        self.fields["password2"].help_text = ""
        self.fields["password1"].help_text = "At least 8 characters, and not a common one."


class NewPersonForm(AccountForm):
    role = _role_field()


class PersonForm(forms.Form):
    role = _role_field()
    active = forms.BooleanField(required=False, help_text="Untick to disable their login and their tokens.")
    password = forms.CharField(
        label="New password",
        required=False,
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="Leave it blank to keep their current password.",
    )


class TokenForm(forms.Form):
    label = forms.CharField(max_length=100, help_text="What will use it, such as “deploy pipeline”.")
    days = forms.IntegerField(
        label="Expires in days",
        required=False,
        min_value=1,
        max_value=3650,
        help_text="Leave it blank for a token that never expires.",
    )
    read_only = forms.BooleanField(label="Read-only", required=False, help_text="Enough for Prometheus.")
