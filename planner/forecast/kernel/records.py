"""Tables whose rows are described by annotated classes. Underneath, each is a NumPy record array."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Protocol, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

Row = TypeVar("Row", covariant=True)
Record = TypeVar("Record")
Column = NDArray[Any]

NONE = -1  # As an index: no row.
NEVER = np.inf  # As a time.
STORED_AS = {float: "f8", bool: "?"}  # Anything else is an index, a count or an IntEnum.


class Table(Protocol[Row]):
    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: str) -> Column: ...
    @overload
    def __getitem__(self, index: slice | Column) -> "Table[Row]": ...
    def __setitem__(self, name: str, values: object) -> None: ...
    def __iter__(self) -> Iterator[Row]: ...
    def __len__(self) -> int: ...
    def copy(self) -> "Table[Row]": ...


@cache
def _dtype(record: type) -> np.dtype[Any]:
    fields = [(name, np.dtype(STORED_AS.get(kind, "i4"))) for name, kind in record.__annotations__.items()]
    fields.sort(key=lambda field: -field[1].itemsize)  # The widest first, which leaves no padding.
    return np.dtype((np.record, np.dtype(fields, align=True)))


def table(record: type[Record], size: int, **columns: object) -> Table[Record]:
    """A column that is not given has its class's default, or else 0."""
    rows = np.zeros(size, _dtype(cast(type, record)))
    defaults = {name: value for name, value in vars(record).items() if name in record.__annotations__}
    for name, values in (defaults | columns).items():
        rows[name] = values
    return cast(Table[Record], rows)


def scratch(record: type[Record], size: int) -> Table[Record]:
    """Rows that the kernel fills before it reads them. Those that it never reaches cost no memory."""
    return cast(Table[Record], np.zeros(size, _dtype(cast(type, record))))


def from_rows(record: type[Record], rows: Sequence[Mapping[str, object]]) -> Table[Record]:
    names = rows[0] if rows else ()
    return table(record, len(rows), **{name: [row[name] for row in rows] for name in names})


def joined(record: type[Record], tables: Sequence[Table[Record]]) -> Table[Record]:
    arrays = cast(list[Column], [table(record, 0), *tables])
    return cast(Table[Record], np.concatenate(arrays, dtype=_dtype(cast(type, record))))
