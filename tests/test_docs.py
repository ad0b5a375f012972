"""The manual's examples run, and its references are complete."""

import inspect
import re
import shlex
import shutil
import threading
import tomllib
import typing
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
import typer
from mne.datasets import eegbci

import riemdask as rd
from riemdask.cli.main import app
from riemdask.jobs.jobfile import Cluster, Job
from tests import doc_files
from tests.imagery.archives.test_stac import Handler

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.S | re.M)
PAGES = [
    str(page.relative_to(ROOT))
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
    if re.search(r"^```python|^riemdask ", page.read_text(), re.M)
]
# Most pages write these files themselves. The pages listed here start from them.
RESULTS = {
    "cube.zarr": ["labels", "heteroscedastic", "scaling"],
    "crops.model": ["scaling"],
    "crops.tif": ["assessment"],
}
ELSEWHERE = re.compile(r"--scheduler|--jobqueue|s3://")
STAC = "https://earth-search.aws.element84.com"
ARITHMETIC = "https://physionet.org/files/eegmat/1.0.0"
NEUROLIB = "connectomes/neurolib/data/datasets/gw/subjects"


def commands(script):
    """The arguments of each riemdask command."""
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["riemdask"]]


def parse(words):
    """Raise if the program would refuse these options. Nothing runs."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context("riemdask", words)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("manual")


@pytest.fixture
def offline(request, tmp_path_factory, monkeypatch):
    """Gives a function that points an example's downloads at local stand-ins."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def real(name):
        return request.getfixturevalue("data") / name

    def load_data(*args, signature=inspect.signature(eegbci.load_data), **kwargs):  # noqa: B008
        given, folder = signature.bind(*args, **kwargs).arguments, real("motor_imagery")
        return [folder / f"S{s:03}R{r:02}.edf" for s in given["subjects"] for r in given["runs"]]

    def localise(code):
        url = f"http://127.0.0.1:{server.server_port}/files"
        if STAC in code:
            server.folder = tmp_path_factory.mktemp("stac")
            doc_files.write_stac_api(server.folder, url)
        if ARITHMETIC in code:
            server.folder = real("mental_arithmetic")
        if NEUROLIB in code:
            shutil.copytree(real("connectomes"), NEUROLIB)
        code = code.replace(STAC, url).replace(ARITHMETIC, url)
        assert "://" not in code.replace(url, ""), "Give this download a local stand-in."
        return code

    monkeypatch.setattr(eegbci, "load_data", load_data)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.searches, server.fails = [], [], lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield localise
        server.shutdown()


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_a_page_run(page, store, offline, tmp_path_factory, monkeypatch):
    text, names = (ROOT / page).read_text(), {"__name__": "__main__"}
    for n, block in enumerate(BLOCK.finditer(text)):
        language, code = block.groups()
        before = text[: block.start(2)]
        if n == 0 or page == "README.md":  # Its examples are alternatives to each other.
            monkeypatch.chdir(tmp_path_factory.mktemp("page"))
        for name in set(re.findall(r"""(?<=[\s"])[\w.]+(?=/|["\s])""", code)) & {*doc_files.MAKERS}:
            is_input = name not in RESULTS or Path(page).stem in RESULTS[name]
            is_path = "." in name or re.search(rf"\b{name}/", code)
            if is_input and is_path and not Path(name).exists():
                doc_files.lay_out(name, store)
        if language == "python":
            exec(compile("\n" * before.count("\n") + offline(code), ROOT / page, "exec"), names)
        elif language == "toml":
            Path(re.findall(r"`(\w+\.toml)`", before)[-1]).write_text(code)
        else:
            for words in commands(code):
                if ELSEWHERE.search(line := shlex.join(words)):
                    parse(words)
                else:
                    assert not app(shlex.split(offline(line)), standalone_mode=False), line


def test_the_deployments_use_options_that_exist():
    pages = ROOT.glob("deployments/**/*.md")
    blocks = [block for page in pages for block in BLOCK.findall(page.read_text())]
    lines = [words for language, code in blocks if language == "sh" for words in commands(code)]
    tables = [tomllib.loads(code)["cluster"] for language, code in blocks if language == "toml"]
    assert lines and tables
    for words in lines:
        parse(words)
    for table in tables:
        Cluster.model_validate(table)


def test_the_links_of_the_readme_lead_somewhere():
    """Sphinx checks those of the other pages."""
    links = re.findall(r"\]\((?!https:)([^#)]+)#?([^)]*)\)", (ROOT / "README.md").read_text())
    assert links
    for path, anchor in links:
        assert (ROOT / path).exists()
        if anchor:
            titles = re.findall(r"^#+ (.+)", (ROOT / path).read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]


def test_the_api_reference_lists_each_public_name_once():
    listed = re.findall(r"^   ([\w.]+)$", (ROOT / "docs" / "api.md").read_text(), re.M)
    fields = [name for name in rd.__all__ if inspect.ismodule(getattr(rd, name))]
    public = [name for name in rd.__all__ if name not in fields]
    public += [f"{field}.{name}" for field in fields for name in getattr(rd, field).__all__]
    assert set(listed) == set(public) and len(listed) == len(public)


@pytest.mark.parametrize("section", Job.model_fields)
def test_the_job_page_lists_the_keys_of_a_section(section):
    kind = Job.model_fields[section].annotation
    keys = inspect.signature((typing.get_args(kind) or [kind])[0]).parameters
    row = re.search(rf"^\| `{section}` \|.*\|(.*)\|$", (ROOT / "docs/jobs.md").read_text(), re.M)
    assert set(re.findall(r"`(\w+)`", row[1])) == set(keys)
