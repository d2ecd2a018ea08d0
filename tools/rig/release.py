"""The last release, as ./dev has built it from the repository's history."""

import os
from pathlib import Path

from rig import Unavailable


def last_release() -> Path:
    """The directory of its sources, with its program as `tidemark`."""
    directory = Path(os.environ["TIDEMARK_LAST_RELEASE"])  # ./dev sets it.
    if not (directory / "tidemark").exists():
        raise Unavailable("the last release is not built; ./dev test says why")
    return directory
