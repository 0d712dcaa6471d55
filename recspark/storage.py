"""One way to name a local path or a URI for Spark, Arrow and delta-rs."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pyarrow import fs


@dataclass(frozen=True)
class Location:
    """An absolute local path, or a URI."""

    address: str

    @classmethod
    def of(cls, given: str) -> Self:
        given = given.removeprefix("file://")
        return cls(given.rstrip("/") if "://" in given else str(Path(given).expanduser().resolve()))

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.address}/{name}")

    def __str__(self) -> str:
        return redact(self.address)

    @property
    def is_local(self) -> bool:
        return "://" not in self.address

    @property
    def for_spark(self) -> str:
        """Spark would look for a bare path on the cluster's default file system."""
        return f"file:{self.address}" if self.is_local else self.address

    @property
    def for_spark_reader(self) -> str:
        """Spark's readers take every path for a glob."""
        return re.sub(r"([\\*?\[\]{}])", r"\\\1", self.for_spark)

    @property
    def for_delta(self) -> str:
        return Path(self.address).as_uri() if self.is_local else self.address

    def for_arrow(self) -> tuple[fs.FileSystem, str]:
        if self.is_local:
            return fs.LocalFileSystem(), self.address
        return fs.FileSystem.from_uri(re.sub("^s3a:", "s3:", self.address))

    def exists(self) -> bool:
        system, path = self.for_arrow()
        return system.get_file_info(path).type != fs.FileType.NotFound

    def files(self) -> list[Self]:
        """This file, or the files below this folder, without the markers that Spark also passes over."""
        system, path = self.for_arrow()
        if system.get_file_info(path).is_file:
            return [self]
        found = system.get_file_info(fs.FileSelector(path, recursive=True, allow_not_found=True))
        names = sorted(info.path[len(path) + 1 :] for info in found if info.is_file)
        return [self / name for name in names if not re.search(r"(^|/)[._]", name)]

    def head(self, size: int) -> bytes:
        """The first bytes, decompressed if the name says so."""
        system, path = self.for_arrow()
        with system.open_input_stream(path) as stream:
            return stream.read(size)

    def write(self, content: bytes) -> None:
        system, path = self.for_arrow()
        system.create_dir(path.rpartition("/")[0])
        with system.open_output_stream(path) as stream:
            stream.write(content)

    def remove_folder(self) -> None:
        system, path = self.for_arrow()
        with contextlib.suppress(FileNotFoundError):
            system.delete_dir(path)


def redact(text: str) -> str:
    """Hide the credentials of any URI in `text`."""
    return re.sub(r"(?<=://)[^/\s]*:[^/\s]*@", "***@", text)
