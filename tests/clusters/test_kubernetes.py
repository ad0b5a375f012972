"""The manifests on a real API server, and their commands as local processes. No pod runs."""

import json
import os
import re
import secrets
import shlex
import shutil
import sys
from contextlib import ExitStack
from importlib.resources import files
from urllib.request import urlopen

import pytest
import trustme
import yaml
from dask_kubernetes.operator.controller import controller as operator
from distributed import Client

from tests.clusters.servers import (
    DEPLOYMENTS,
    MAP,
    ROOT,
    accepts,
    eventually,
    free_port,
    run,
    serving,
    succeeds,
)

FOLDER = DEPLOYMENTS / "kubernetes"
CRDS = files("dask_kubernetes") / "operator/deployment/helm/dask-kubernetes-operator/crds"
HOST = "127.0.0.86"  # The manifests fix the ports; this leaves them free on 127.0.0.1.


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """For a namespace that admits only pods of the `restricted` security standard."""
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := folder / "ca.pem")
    leaf = authority.issue_cert("127.0.0.1")
    leaf.private_key_and_cert_chain_pem.write_to_path(pem := folder / "server.pem")
    (folder / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    store, peer, port = *(f"http://127.0.0.1:{free_port()}" for _ in range(2)), free_port()
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": peer,
    }
    apiserver = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "tls-cert-file": pem,
        "tls-private-key-file": pem,
        "token-auth-file": folder / "tokens.csv",
        "authorization-mode": "RBAC",
        "service-account-issuer": "tests",
        "service-account-key-file": pem,
        "service-account-signing-key-file": pem,
        "service-cluster-ip-range": "10.0.0.0/24",
    }
    client = {
        "kubeconfig": os.devnull,
        "cache-dir": folder / "cache",
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": ca,
        "token": token,
        "namespace": "maps",
    }

    def kubectl(*arguments, **options):
        return run("kubectl", *flags(client), *arguments, **options)

    with serving("etcd", *flags(etcd)), serving("kube-apiserver", *flags(apiserver)):
        eventually(lambda: succeeds("kubectl", *flags(client), "get", "--raw=/readyz"))
        kubectl("create", f"--filename={CRDS}")
        kubectl("wait", "--for=condition=Established", "crd", "--all")
        kubectl("create", "namespace", "maps")
        kubectl("label", "namespace", "maps", "pod-security.kubernetes.io/enforce=restricted")
        kubectl("create", "serviceaccount", "default")
        kubectl("apply", "--validate=strict", "--warnings-as-errors", f"--filename={FOLDER}")
        yield kubectl


def flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


def manifest(name):
    return yaml.safe_load((FOLDER / f"{name}.yaml").read_text())


def components(resource):
    """The pods and the service that the operator makes of a DaskCluster or a DaskJob."""
    name, spec = resource["metadata"]["name"], resource["spec"]
    cluster = spec["cluster"]["spec"] if "job" in spec else spec
    marks = {}, resource["metadata"]["labels"]
    scheduler, worker = cluster["scheduler"], cluster["worker"]
    deployments = [
        operator.build_scheduler_deployment_spec(name, scheduler["spec"], *marks),
        operator.build_worker_deployment_spec(name, "maps", name, "0", worker["spec"], *marks),
    ]
    pods = [{"apiVersion": "v1", "kind": "Pod", **each["spec"]["template"]} for each in deployments]
    if "job" in spec:
        pods.append(operator.build_job_pod_spec(name, name, "maps", spec["job"]["spec"], *marks))
    return pods, operator.build_scheduler_service_spec(name, scheduler["service"], *marks)


def as_process(pod):
    """The container's command and environment, with local addresses and files."""
    (container,) = pod["spec"]["containers"]
    local = {
        "HOST": HOST,
        "DASK_SCHEDULER_ADDRESS": f"tcp://{HOST}:8786",
        "CUBE": "cube.zarr",
        "MODEL": "crops.model",
        "MAP": "crops.tif",
        "TMPDIR": os.getcwd(),
    }
    env = {each["name"]: local.get(each["name"]) or each["value"] for each in container["env"]}
    command = [re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], arg) for arg in container["args"]]
    return command, os.environ | env


@pytest.mark.parametrize("name", ["cluster", "job"])
def test_the_operators_pods_are_admitted_limited_and_fenced(kubectl, name):
    stored = json.loads(kubectl("get", f"--filename={FOLDER}/{name}.yaml", "--output=json"))
    pods, service = components(stored)
    for each in *pods, service:
        kubectl("create", "--validate=strict", "--filename=-", input=json.dumps(each))

    def selected(labels):
        selector = ",".join(map("=".join, labels.items()))
        found = json.loads(kubectl("get", "pods", f"--selector={selector}", "--output=json"))
        return {pod["metadata"]["name"]: pod for pod in found["items"]}

    assert list(selected(service["spec"]["selector"])) == [pods[0]["metadata"]["name"]]
    fenced = selected(manifest("network-policy")["spec"]["podSelector"]["matchLabels"])
    for pod in pods:  # Guaranteed means that processors and memory have limits.
        assert fenced[pod["metadata"]["name"]]["status"]["qosClass"] == "Guaranteed"


def test_the_server_refuses_a_misspelt_field_and_a_pod_of_root(kubectl):
    (pod, _), _ = components(manifest("cluster"))
    pod["spec"]["securityContext"]["runAsUser"] = 0
    with pytest.raises(AssertionError, match="runAsUser=0"):
        kubectl("create", "--filename=-", input=json.dumps(pod))
    misspelt = (FOLDER / "cluster.yaml").read_text().replace("limits:", "limit:")
    with pytest.raises(AssertionError, match="unknown field"):
        kubectl("apply", "--validate=strict", "--filename=-", input=misspelt)


def test_the_runners_temporary_folder_outlives_its_pod(kubectl):
    pod = manifest("job")["spec"]["job"]["spec"]
    (runner,) = pod["containers"]
    (folder,) = (each["value"] for each in runner["env"] if each["name"] == "TMPDIR")
    (mount,) = (each["name"] for each in runner["volumeMounts"] if each["mountPath"] == folder)
    (volume,) = (each for each in pod["volumes"] if each["name"] == mount)
    claim = volume["persistentVolumeClaim"]["claimName"]
    assert kubectl("get", "pvc", claim, "--output=jsonpath={.kind}") == "PersistentVolumeClaim"


def test_the_autoscaler_names_the_cluster(kubectl):
    name = kubectl("get", "daskautoscaler", "riemdask", "--output=jsonpath={.spec.cluster}")
    assert kubectl("get", "daskcluster", name, "--output=jsonpath={.kind}") == "DaskCluster"


@pytest.mark.parametrize("name", ["cluster", "job"])
def test_the_containers_commands_make_the_map(job, name):
    (scheduler, worker, *runner), _ = components(manifest(name))
    probe = scheduler["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"]
    with ExitStack() as stack:
        for command, env in map(as_process, (scheduler, worker)):
            stack.enter_context(serving(*command, env=env))
        eventually(lambda: accepts(HOST, 8786))
        assert urlopen(f"http://{HOST}:8787{probe}").status == 200
        from_outside = (*MAP, f"--scheduler=tcp://{HOST}:8786"), None
        command, env = as_process(*runner) if runner else from_outside
        run(*command, env=env)
        with Client(f"tcp://{HOST}:8786") as client:
            (executed,) = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert executed > 0
    job.assert_done()


def test_the_files_that_the_dockerfile_copies_install_and_run(tmp_path):
    lines = (FOLDER / "Dockerfile").read_text().splitlines()
    admitted = (ROOT / ".dockerignore").read_text().split()
    for _, *sources, target in (shlex.split(line) for line in lines if line.startswith("COPY")):
        (place := tmp_path / target.lstrip("/")).mkdir(parents=True, exist_ok=True)
        for source in sources:
            assert f"!{source}" in admitted
            if (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, place, dirs_exist_ok=True)
            else:
                shutil.copy(ROOT / source, place)
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, tmp_path / "source")
    program, *arguments = json.loads(lines[-1].removeprefix("CMD"))
    assert "map" in run(site / "bin" / program, *arguments, env={"PYTHONPATH": site})
    pod = manifest("cluster")["spec"]["worker"]["spec"]["securityContext"]
    assert f"USER {pod['runAsUser']}:{pod['runAsGroup']}" in lines
