"""A small disk of its own for a database, which a test can really fill."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path


class Disk:
    """A tmpfs. Where the machine allows no mount it is a plain folder, and `is_small` is false."""

    def __init__(self, megabytes):
        self.path = Path(tempfile.mkdtemp(prefix="onceward-disk-"))
        mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", self.path]
        self.is_small = subprocess.run(mount, capture_output=True).returncode == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.is_small:
            subprocess.run(["umount", "--lazy", self.path], check=True)
        shutil.rmtree(self.path)

    @contextmanager
    def full(self):
        assert self.is_small
        with tempfile.TemporaryFile(dir=self.path, buffering=0) as ballast:
            size = 0
            while free := shutil.disk_usage(self.path).free:
                with suppress(OSError):  # The database took some of it first.
                    os.posix_fallocate(ballast.fileno(), size, free)
                    size += free
            yield
