"""One MinIO server, which speaks S3."""

import contextlib
import os
import subprocess
import tempfile
import urllib.request

from rig import CACHE, Unavailable, free_port, wait_until

PROGRAM = CACHE / "minio/bin/minio"
KEY_ID = "feeder"
SECRET_KEY = "s3cret+/key"


class Minio:
    def __init__(self) -> None:
        if not PROGRAM.exists():
            raise Unavailable("MinIO is not installed; ./dev test says why")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> "Minio":
        self._directory = tempfile.TemporaryDirectory(prefix="tidemark-minio-")
        settings = {
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CI_CD": "1",  # Small buffers, and any disk.
            "HOME": self._directory.name,
        }
        self._process = subprocess.Popen(
            [PROGRAM, "server", "--quiet", f"--address=127.0.0.1:{self.port}", "data"],
            cwd=self._directory.name,
            env={**os.environ, **settings},
        )

        def is_ready() -> bool:
            if self._process.poll() is not None:
                raise RuntimeError("MinIO failed")
            health = f"{self.url}/minio/health/cluster"
            with contextlib.suppress(OSError), urllib.request.urlopen(health, timeout=5):
                return True
            return False

        wait_until(is_ready, "MinIO to start")
        return self

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        self._process.wait()
        self._directory.cleanup()
