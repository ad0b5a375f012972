import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import dask
import dask.array as da
import psutil
import pytest
import trustme
from distributed import Client, LocalCluster, Security
from tornado.iostream import SSLIOStream

import riemdask as rd
from riemdask.cli.options import Computing
from riemdask.engine.clusters import check_cluster
from riemdask.engine.execution import current_client
from riemdask.engine.jobqueue import job_settings
from riemdask.engine.tls_repair import repair_tls
from riemdask.engine.versions import require_same_version

JOB = {"cores": 2, "memory": "4 GiB"}
OLDER = "import riemdask; riemdask.__version__ = '0.0.1'"
ABSENT = "import sys; sys.modules['riemdask'] = None"


def certificates(folder):
    authority = trustme.CA()
    leaf = authority.issue_cert("dask")
    folder.mkdir()
    authority.cert_pem.write_to_path(folder / "ca.crt")
    leaf.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    leaf.private_key_pem.write_to_path(folder / "tls.key")
    return str(folder)


def scheduler(workers=1, **options):
    """In this process, which spares the imports."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **{"protocol": "tcp://", **options},
    )


@contextmanager
def stranger(address, preload):
    options = ["--name=stranger", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", "worker", address, *options, "--preload", preload]
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.terminate()


def listening():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections()]
    return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}


def assert_computes_at(address):
    assert current_client().scheduler.address == address
    assert da.arange(5, chunks=2).sum().compute() == 10


def test_threads_are_the_default():
    with rd.cluster():
        assert current_client() is None


def test_local_processes_listen_on_loopback_only():
    before = listening()
    with dask.config.set(scheduler_address="tcp://127.0.0.1:1"), rd.cluster(workers=1):
        opened = listening() - before
        assert dask.delayed(os.getpid)().compute() != os.getpid()
        assert ("127.0.0.1", current_client().scheduler_info()["services"]["dashboard"]) in opened
    assert {host for host, _ in opened} == {"127.0.0.1"}
    assert current_client() is None


def test_joins_by_address_by_file_and_by_configuration(tmp_path):
    with scheduler() as running:
        address = running.scheduler_address
        with pytest.warns(UserWarning, match="its own workers"), rd.cluster(address, 2):
            assert_computes_at(address)
            current_client().write_scheduler_file(tmp_path / "scheduler.json")
        with Computing(scheduler_file=str(tmp_path / "scheduler.json")).cluster():
            assert_computes_at(address)
        with dask.config.set(scheduler_address=address), rd.cluster():
            assert_computes_at(address)


def test_the_current_client_comes_before_the_configured_address():
    with scheduler() as running, Client(running):
        with dask.config.set(scheduler_address="tcp://127.0.0.1:1"), rd.cluster():
            assert_computes_at(running.scheduler_address)
        assert_computes_at(running.scheduler_address)


@pytest.mark.parametrize("content", [None, "{", json.dumps({"name": "x"}), "[]"])
def test_a_file_that_names_no_scheduler_is_not_awaited_for_ever(tmp_path, content):
    if content:
        (tmp_path / "s.json").write_text(content)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "100ms"}),
        pytest.raises(rd.InputError, match=r"s\.json names no scheduler"),
        rd.cluster(scheduler_file=str(tmp_path / "s.json")),
    ):
        pass


def test_tls_admits_only_certificates_of_its_authority(tmp_path):
    ours, theirs = certificates(tmp_path / "ours"), certificates(tmp_path / "theirs")
    files = {
        f"tls_{role}_{kind}": f"{ours}/tls.{suffix}"
        for role in ("client", "scheduler", "worker")
        for kind, suffix in (("cert", "crt"), ("key", "key"))
    }
    security = Security(tls_ca_file=f"{ours}/ca.crt", **files)
    with scheduler(protocol="tls://", security=security) as running:
        address = running.scheduler_address
        with Computing(scheduler=address, tls=ours).cluster():
            assert_computes_at(address)
        with pytest.raises(rd.InputError, match="certificate"), rd.cluster(address, tls=theirs):
            pass
    with pytest.raises(rd.InputError, match="not encrypted"):
        check_cluster(scheduler="tcp://127.0.0.1:1", tls=ours)
    with pytest.raises(rd.InputError, match="tls needs a cluster"):
        check_cluster(tls=ours)


def test_a_broken_tls_connection_leaves_the_others_alone():
    security = Security.temporary()
    server = security.get_listen_args("scheduler")["ssl_context"]
    client = security.get_connection_args("client")["ssl_context"]

    async def connection():
        near, far = socket.socketpair()
        near = SSLIOStream(client.wrap_socket(near, do_handshake_on_connect=False))
        far = SSLIOStream(server.wrap_socket(far, server_side=True, do_handshake_on_connect=False))
        await asyncio.gather(far.write(b"hello"), near.read_bytes(5))
        return near, far

    async def scenario():
        (broken, gone), (healthy, peer) = await connection(), await connection()
        gone.close()
        with pytest.raises(BrokenPipeError):
            broken.socket.send(b"lost")
        answer = healthy.read_bytes(4)
        await peer.write(b"kept")
        assert await answer == b"kept"
        for stream in broken, healthy, peer:
            stream.close()

    repair_tls()
    asyncio.run(asyncio.wait_for(scenario(), 30))


def test_a_worker_of_another_version_is_refused_by_name():
    with scheduler() as running, stranger(running.scheduler_address, OLDER):
        running.wait_for_workers(2, timeout=60)
        refusal = rf"worker stranger at \S+ has riemdask 0.0.1, but .* {rd.__version__}"
        with pytest.raises(rd.InputError, match=refusal), rd.cluster(running.scheduler_address):
            pass


def test_a_late_worker_without_riemdask_is_sent_away_before_any_task(tmp_path):
    with scheduler(workers=0) as running:
        with Client(running) as client:
            require_same_version(client)
            task = client.submit(os.mkdir, tmp_path / "ran")
            with pytest.warns(UserWarning, match=r"worker stranger at \S+ has no riemdask"):  # noqa: SIM117
                with stranger(running.scheduler_address, ABSENT) as process:
                    process.wait(60)
            assert not (tmp_path / "ran").exists()
            assert running.scheduler.tasks[task.key].suspicious == 0
            running.scale(1)
            task.result(60)
            assert (tmp_path / "ran").exists()
        assert not any("riemdask" in name for name in running.scheduler.worker_plugins)


def test_versions_are_asked_for_once(monkeypatch):
    with scheduler() as running, Client(running) as client:
        require_same_version(client)
        monkeypatch.setattr(client, "sync", lambda *_, **__: pytest.fail("asked again"))
        require_same_version(client)
        monkeypatch.undo()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scheduler": "tcp://127.0.0.1:1", "jobqueue": "slurm"}, "scheduler and jobqueue each"),
        ({"scheduler_file": "s.json", "workers": 2}, "its own workers"),
        ({"scheduler": "http://127.0.0.1:1"}, "no address like"),
        ({"scheduler": "127.0.0.1"}, "no address like"),
        ({"scheduler": "tls://127.0.0.1:1"}, "needs certificates"),
        ({"scheduler": "tls://127.0.0.1:1", "tls": "nowhere"}, "nowhere must hold ca.crt"),
        ({"jobqueue": "slurm", "tls": "a;id"}, "certificate of their own"),
        ({"workers": 0}, "at least 1"),
        ({"job_options": JOB}, "need a batch system"),
        ({"jobqueue": "slrum"}, "Choose among slurm, pbs"),
        ({"jobqueue": "slurm"}, "needs its cores and memory"),
        ({"jobqueue": "htcondor", "job_options": JOB}, "needs its disk"),
        ({"jobqueue": "sge", "job_options": JOB | {"account": "a"}}, "no job option of sge"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(rd.InputError, match=message):
        check_cluster(**settings)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[(key, "id") for key in ("job_script_prologue", "python", "shebang", "worker_command")],
        *[(key, "id") for key in ("job_extra_directives", "worker_extra_args", "config_name")],
        *[("queue", value) for value in ("a\nid", "a\n", "a --wrap=id", "-x", "")],
        *[("local_directory", value) for value in ("$(id)", "`id`", "a;id", "a|id", "a>b")],
        *[("cores", value) for value in (0, 1.5, True, "many")],
        ("memory", 8),
    ],
)
def test_job_options_cannot_run_code(key, value):
    with pytest.raises(rd.InputError, match=key):
        check_cluster(jobqueue="slurm", job_options=JOB | {key: value})


@pytest.mark.filterwarnings("ignore:OAR Job memory")
@pytest.mark.parametrize("name", ["SLURM", "PBS", "SGE", "LSF", "OAR", "Moab", "HTCondor"])
def test_each_batch_system_gets_a_script_that_keeps_the_sites_configuration(name):
    import dask_jobqueue

    site = {"job-script-prologue": ["module load x"], "worker-extra-args": ["--lifetime=1h"]}
    pairs = ["cores=3", "memory=6GiB", *["disk=1GB"] * (name == "HTCondor")]
    options = Computing(job_option=pairs).settings["job_options"]
    with dask.config.set({f"jobqueue.{name.lower()}.{key}": site[key] for key in site}):
        settings = job_settings(name.lower(), options, {"HEAP": 1})
    del settings["scheduler_options"]
    settings |= {"LSF": {"use_stdin": True, "lsf_units": "mb"}}.get(name, {})
    job = getattr(dask_jobqueue, f"{name}Cluster").job_cls("tls://127.0.0.1:1", "w", **settings)
    for part in "export HEAP=1", "module load x", "--nthreads 3", "127.0.0.1:0 --lifetime=1h":
        assert part in job.job_script()


def test_a_home_that_cannot_hold_the_key_names_the_setting(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "absent"))
    with (
        pytest.raises(rd.InputError, match=r"absent: .*jobqueue\.slurm\.shared-temp-directory"),
        rd.cluster(jobqueue="slurm", job_options=JOB | {"interface": "lo"}),
    ):
        pass


def test_a_missing_extra_names_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask_jobqueue", None)
    with pytest.raises(rd.InputError, match=r"-m pip install dask-jobqueue cryptography$"):
        check_cluster(jobqueue="slurm", job_options=JOB)
