"""A user's machine in small: a home outside the checkout, with a new virtual environment."""

import contextlib
import json
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

from waypost import __version__

ROOT = Path(__file__).parents[2]
UV = ROOT / ".venv/bin/uv"
WHEEL = ROOT / f"dist/waypost-{__version__}-py3-none-any.whl"
SDIST = ROOT / f"dist/waypost-{__version__}.tar.gz"
SDK_WHEEL = ROOT / f"dist/waypost_sdk-{__version__}-py3-none-any.whl"
SDK_SDIST = ROOT / f"dist/waypost_sdk-{__version__}.tar.gz"
AWKWARD_NAME = "我的 项目 "

_NOT_INHERITED = ("WAYPOST_", "PYTHON", "PYTEST_", "VIRTUAL_ENV", "LC_", "MAKE", "MFLAGS", "ARGS")


class Place:
    def __init__(self, home, account, language):
        self.home = home
        self.bin = home / "venv/bin"
        self.python = self.bin / "python"
        self._account = (
            {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if account else {}
        )
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)
        } | {
            "TMPDIR": str(home),
            "LANG": language,
            "PATH": os.pathsep.join([str(self.bin), os.environ["PATH"], str(UV.parent)]),
            "PYTHONWARNINGS": "default::DeprecationWarning",
        }
        # Anyone else keeps their home, where the installers' settings and caches are.
        if account:
            self.environment["HOME"] = str(home)

    def start(self, *command, **variables):
        """Its errors come in its output, and it leads a process group, as in a terminal."""
        return subprocess.Popen(
            command,
            cwd=self.home,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
            **self._account,
        )

    def run(self, *command, status=0, **variables):
        with self.start(*command, **variables) as process:
            try:
                printed = process.communicate()[0]
            finally:
                process.kill()
        assert process.returncode == status, printed
        return printed

    def uv_install(self, *arguments, **variables):
        self.run(UV, "pip", "install", "--python", self.python, *arguments, **variables)

    def pip_install(self, *arguments):
        # Compiling every file of every library would take most of the time.
        self.run(self.python, "-m", "pip", "install", "--no-compile", *arguments)

    def copy_in(self, file):
        """Another user may not be able to read the checkout."""
        return shutil.copy(file, self.home)

    def installed(self):
        """Each distribution's version, by name."""
        listed = self.run(UV, "pip", "list", "--quiet", "--format", "json", "--python", self.python)
        return {entry["name"]: entry["version"] for entry in json.loads(listed)}


@contextlib.contextmanager
def new_place(python, *, pip=False, unprivileged=False, language="C.UTF-8"):
    """Its path has spaces and Chinese characters. `unprivileged` makes root act as `nobody` in it."""
    prefix = ROOT / f".venv/python{python}"
    assert prefix.is_dir(), f"{prefix} is missing. Run these tests with `make test-install`."
    account = pwd.getpwnam("nobody") if unprivileged and os.geteuid() == 0 else None
    # Not under pytest's folder, which only its owner can enter.
    with tempfile.TemporaryDirectory(prefix=AWKWARD_NAME) as folder:
        place = Place(Path(folder), account, language)
        if account:
            os.chown(folder, account.pw_uid, account.pw_gid)
            prefix = shutil.copytree(prefix, place.home / "python", symlinks=True)
        place.run(prefix / "bin/python", "-m", "venv", *([] if pip else ["--without-pip"]), "venv")
        assert place.run(place.python, "--version").startswith(f"Python {python}.")
        yield place
