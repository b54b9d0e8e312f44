"""The one array that holds every slice of indexes."""

from collections.abc import Iterable


class Indexes(list[int]):
    def add(self, indexes: Iterable[int]) -> tuple[int, int]:
        """Gives the slice that they now are."""
        first = len(self)
        self.extend(indexes)
        return first, len(self)
