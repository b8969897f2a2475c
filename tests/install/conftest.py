"""Installs as users make them. `make test-install` builds the archives, gets the Pythons and runs these."""

import subprocess

import pytest

from tests.install.places import AWKWARD_NAME, ROOT


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the checkout's files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("git") / f"{AWKWARD_NAME}repository"
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    git = ["git", "--git-dir", folder / ".git", "--work-tree", ROOT]
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*git, *author, "commit", "--quiet", "--message", "All"], cwd=ROOT, check=True)
    return folder
