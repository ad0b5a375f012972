"""From a repository: pip with its URL, and make in a clone."""

import pytest

from tests.install.environments import PYTHON, ROOT, assert_demo, installed, run


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", cwd=folder)
    git = "git", f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}"
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "--message=all", cwd=ROOT)
    return folder


def test_pip_installs_a_git_url_that_runs_the_demo(repository, tmp_path):
    programs = installed(f"git+{repository.as_uri()}", tmp_path)
    assert_demo(run(programs / "riemdask", "demo", cwd=tmp_path), tmp_path)


def test_make_runs_the_demo_in_a_clone(repository, tmp_path):
    run("git", "clone", repository, ".", cwd=tmp_path)
    assert_demo(run("make", "demo", f"PYTHON={PYTHON}", cwd=tmp_path, PIP_NO_COMPILE="0"), tmp_path)
    assert not run("git", "status", "--porcelain", cwd=tmp_path)
