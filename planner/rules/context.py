"""What a rule is given."""

from dataclasses import dataclass, field
from functools import cached_property

from planner.limits.load import Load
from planner.limits.model import Deployment
from planner.rules.finding import Finding
from planner.rules.stranding import Stranding, strand


@dataclass
class Context:
    deployment: Deployment
    faults: list[Finding] = field(default_factory=list)  # From the rules that block a task outright.

    @cached_property
    def stranding(self) -> Stranding:
        return strand(self.faults)

    @cached_property
    def load(self) -> Load:
        """The load from tasks that can run."""
        return Load(self.deployment, absent=self.stranding.fates)
