"""Writes a compiled model in the format that a file's name asks for."""

from pathlib import Path

from tilewright.errors import Error
from tilewright.runtime import container
from tilewright.runtime.files import replacing
from tilewright.runtime.image import Image
from tilewright.runtime.library.assemble import save_library
from tilewright.runtime.manifest import Saved, describe
from tilewright.runtime.prebuild import prebuilt_runtime


def save(image: Image, threads: int | None, path: Path) -> None:
    if ".so" in path.suffixes[:-1] and path.suffix[1:].isdecimal():
        raise Error(f"{path}: a shared library's name must end in .so; rename it afterwards")
    try:
        if path.suffix == ".so":
            save_library(image, threads, path)
        else:
            version = container.CPU_VERSION if image.device is None else container.VERSION
            manifest, sections = describe(Saved(image, threads, prebuilt_runtime(image.target)))
            with replacing(path) as file:
                container.write(file, manifest, sections, version)
    except OSError as error:
        raise Error(f"{path}: can't write it: {error.strerror or error}") from None
