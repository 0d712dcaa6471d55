"""`arrays.npz`: NumPy's own archive, with each array placed so that it can be mapped into memory where it lies."""

import mmap
import struct
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from recspark.models.ratings import Array
from recspark.storage import Location

ReadArrays = Callable[[Location], Mapping[str, Array]]
ALIGNMENT = 64
FEWEST_MAPPED_BYTES = 2**24
"""A smaller file is read at once, which also checks its sums."""
_HEADER, _ZIP64_FIELD, _PADDING_FIELD = struct.Struct("<26xHH"), 20, struct.Struct("<HH")
_PADDING_ID = 0xD935


class Streamed(NamedTuple):
    """A vector that is written a part at a time."""

    kind: np.dtype
    size: int
    parts: Callable[[], Iterable[Array]]

    def write(self, stream: IO[bytes]) -> None:
        header = {"descr": npy.dtype_to_descr(self.kind), "fortran_order": False, "shape": (self.size,)}
        npy.write_array_header_1_0(stream, header)
        for part in self.parts():
            stream.write(np.ascontiguousarray(part, self.kind).data)


def write_arrays(file: Location, arrays: Mapping[str, Array | Streamed]) -> None:
    with file.writing() as stream, ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            entry = ZipInfo(f"{name}.npy")
            before = stream.tell() + _HEADER.size + len(entry.filename) + _PADDING_FIELD.size + _ZIP64_FIELD
            entry.extra = _PADDING_FIELD.pack(_PADDING_ID, -before % ALIGNMENT) + bytes(-before % ALIGNMENT)
            with archive.open(entry, "w", force_zip64=True) as member:
                if isinstance(array, Streamed):
                    array.write(member)
                else:
                    npy.write_array(member, np.asarray(array), allow_pickle=False)


def into_memory(file: Location) -> dict[str, Array]:
    with file.open() as stream, np.load(stream, allow_pickle=False) as arrays:
        return dict(arrays)


def read_arrays(file: Location, otherwise: ReadArrays = into_memory) -> Mapping[str, Array]:
    """A large local file is mapped, so that only what is used of it is ever read."""
    if file.info().size < FEWEST_MAPPED_BYTES:
        return into_memory(file)
    return (file.is_local and _mapped(Path(file.address))) or otherwise(file)


def _mapped(path: Path) -> dict[str, Array] | None:
    """None if other code wrote the archive."""
    arrays = {}
    with path.open("rb") as stream, ZipFile(stream) as archive:
        content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
        for entry in archive.infolist():
            stream.seek(entry.header_offset + _HEADER.size + sum(_HEADER.unpack_from(content, entry.header_offset)))
            if entry.compress_type != ZIP_STORED or stream.tell() % ALIGNMENT or npy.read_magic(stream) != (1, 0):
                return None
            shape, is_by_columns, kind = npy.read_array_header_1_0(stream)
            values = np.frombuffer(content, kind, int(np.prod(shape)), stream.tell())
            arrays[entry.filename.removesuffix(".npy")] = values.reshape(shape, order="F" if is_by_columns else "C")
    return arrays
