import getpass
import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import pytest

import riemdask as rd
from riemdask.engine.execution import current_client
from tests.clusters.servers import DEPLOYMENTS, MAP, eventually, examples, free_port, run, serving

OPTIONS = {"cores": 1, "memory": "2GiB", "queue": "short", "interface": "lo"}
FLAGS = ["--jobqueue=slurm", *(f"--job-option={key}={value}" for key, value in OPTIONS.items())]
SBATCH = "sbatch", "--wait", "--ntasks=2", "--output=log", DEPLOYMENTS / "slurm/riemdask.sbatch"
CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=short Nodes=ALL Default=YES State=UP
"""


@pytest.fixture(scope="module")
def slurm():
    """A SLURM of one node, with its own configuration and key."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))  # Socket names must be short.
        folder.chmod(0o755)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        host, ports = socket.gethostname().split(".")[0], (free_port(), free_port())
        (folder / "slurm.conf").write_text(
            CONFIGURATION.format(host=host, ports=ports, user=getpass.getuser(), folder=folder)
        )
        run("mungekey", f"--keyfile={folder}/munge.key-file")
        files = ("key-file", "socket", "pid-file", "seed-file")
        munged = "munged", "--foreground", *(f"--{name}={folder}/munge.{name}" for name in files)
        stack.enter_context(serving(*munged))
        eventually((folder / "munge.socket").exists, 20)
        stack.enter_context(serving("slurmctld", "-D"))
        stack.enter_context(serving("slurmd", "-D"))
        eventually(lambda: "idle\n" in subprocess.getoutput("sinfo --format=%T") + "\n", 30)
        yield


@pytest.fixture(autouse=True)
def leaves_no_job_and_no_key(slurm, job, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME", f"{Path.home()}/.cache"))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RIEMDASK_INTERFACE", "lo")
    yield
    eventually(lambda: not queued(), 60)
    assert not list(home.glob(".riemdask*"))


def queued():
    return run("squeue", "--noheader", "--format=%i").split()


def test_maps_through_jobqueue(job):
    done = subprocess.run([*MAP, "--workers=3", *FLAGS], capture_output=True, timeout=180)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    job.assert_done()


def test_the_guides_job_file_maps_and_runs_no_code_beside_it(job, monkeypatch):
    monkeypatch.setenv("DASK_JOBQUEUE__SLURM__INTERFACE", "lo")
    steps = 'source.paths = "cube.zarr"\nmap = { model = "crops.model", output = "crops.tif" }\n'
    Path("job.toml").write_text(steps + examples("slurm", "toml")[0])
    Path("tornado.py").write_text("open('imported', 'w')")
    run("riemdask", "run", "job.toml")
    job.assert_done()
    assert not Path("imported").exists()


def test_jobs_are_encrypted_and_a_cancelled_one_is_replaced():
    impatient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1s"})
    with impatient, rd.cluster(jobqueue="slurm", job_options=OPTIONS):
        client = current_client()
        assert client.scheduler.address.startswith("tls://127.0.0.1:")
        listener = client.submit(_dashboard_host).result(60)
        assert listener == client.cluster.scheduler.http_server.address == "127.0.0.1"
        (first,) = queued()
        run("scancel", first)
        eventually(lambda: first not in queued())
        assert client.submit(os.getenv, "SLURM_JOB_ID").result(90) not in (first, None)


def test_jobs_that_start_another_version_are_refused_by_name():
    older = ["--preload", "'import riemdask; riemdask.__version__ = \"0.0.1\"'"]
    with (
        dask.config.set({"jobqueue.slurm.worker-extra-args": older}),
        pytest.raises(rd.InputError, match=r"worker SLURMCluster-0 at \S+ has riemdask 0\.0\.1"),
        rd.cluster(jobqueue="slurm", job_options=OPTIONS),
    ):
        pass


def _dashboard_host():
    from distributed import get_worker

    return get_worker().http_server.address


def test_a_refused_submission_is_an_error_with_slurms_reason():
    with (
        pytest.raises(rd.InputError, match="invalid partition specified: absent"),
        rd.cluster(workers=2, jobqueue="slurm", job_options=OPTIONS | {"queue": "absent"}),
    ):
        pass


def test_maps_through_the_batch_script(job):
    run(*SBATCH, *MAP)
    job.assert_done()
    log = Path("log").read_text()
    assert "Receive client connection" in log
    assert "Register worker addr: tls://127.0.0.1:" in log
    assert "No worker is left" not in log and "Traceback" not in log


def test_the_batch_script_ends_when_its_workers_fail(monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", "['absent_module']")
    assert subprocess.run([*SBATCH, "sleep", "100"], timeout=120).returncode
    assert "No worker is left" in Path("log").read_text()


def test_the_batch_script_keeps_its_key_where_it_is_told(monkeypatch, tmp_path):
    monkeypatch.setenv("RIEMDASK_SHARED", str(tmp_path))
    run(*SBATCH, "sh", "-c", "test -s .riemdask-*/tls.key")
    assert not list(tmp_path.glob(".riemdask*"))


def test_the_batch_script_ends_as_its_command_does():
    assert subprocess.run([*SBATCH, "sh", "-c", "exit 7"], timeout=120).returncode == 7
