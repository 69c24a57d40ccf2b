"""Writing a file all or nothing."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def follow_links(path: Path) -> Path:
    """The file that `path` names, which need not exist. A loop of links is an `OSError`."""
    with suppress(FileNotFoundError):
        path.stat()  # what `resolve` does with a loop depends on the version of Python
    return path.resolve()


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    try:
        target = follow_links(path)
        draft = target.with_name(f".covary-{secrets.token_hex(6)}.part")
        try:
            with draft.open("xb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror or error}.") from error
