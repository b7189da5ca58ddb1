"""k8s/ and jobs/: valid to a real API server, with entry points that compose."""

import os
import re
import shlex
import subprocess
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from judge_ray.cli import parser
from judge_ray.commands.submit.checks import check_run
from judge_ray.config.compose import compose, expand
from tests.cluster.manifests import FOLDERS, built, cluster_spec, pod_templates, ray_resource
from tests.cluster.servers import program
from tests.running import ROOT

JOBS = [folder for folder in FOLDERS if folder != "cluster"]
CRDS = os.environ.get("KUBERAY_CRDS")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def checked_configs(words):
    arguments = parser().parse_intermixed_args(words)
    configs = []
    for point in expand(arguments.overrides, arguments.multirun):
        configs.append(compose(point.overrides))
        check_run(arguments.command, point.overrides, configs[-1], None)
        assert configs[-1].output.startswith("s3://my-bucket/")
    return configs


def pods(folder):
    for number, template in enumerate(pod_templates(folder)):
        metadata = {**template["metadata"], "name": f"{ray_resource(folder)['metadata']['name']}-{number}"}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def test_the_api_server_accepts_every_manifest_and_its_pods_and_refuses_planted_mistakes():
    """KubeRay's schema doesn't check a pod's meaning, so the pods are tried by themselves too."""
    program("kube-apiserver")
    good = [each for folder in FOLDERS for each in (*built(folder), *pods(folder))]
    bad = [yaml.safe_load(yaml.safe_dump(each)) for each in (next(pods("job")), ray_resource("job"))]
    bad[0]["spec"]["securityContext"]["runAsUser"] = 0
    bad[1]["spec"]["rayClusterSpec"]["headGroupSpec"]["noSuchField"] = 1
    if not CRDS:
        good, bad = [each for each in good if each["apiVersion"] != "ray.io/v1"], bad[:1]
    result = subprocess.run(
        [ROOT / "tools" / "check-manifests"],
        input=yaml.safe_dump_all([*good, *bad]),
        capture_output=True,
        text=True,
    )
    assert result.stdout.count("(server dry run)") == len(good), result.stderr
    assert result.returncode == 1
    assert "runAsUser=0" in result.stderr
    if not CRDS:
        pytest.skip("the pods pass; RayJobs and RayClusters also need KubeRay's CRDs in $KUBERAY_CRDS")
    assert "noSuchField" in result.stderr


@pytest.mark.parametrize("folder", JOBS)
def test_a_rayjobs_entry_point_composes_and_fits_its_workers(folder):
    entry_point = ray_resource(folder)["spec"]["entrypoint"]
    assert re.fullmatch(r"judge-ray [\w =:/.,-]+", entry_point)  # It passes through two shells unchanged.
    (config,) = checked_configs(entry_point.split()[1:])
    (workers,) = cluster_spec(folder)["workerGroupSpecs"]
    gpus = workers["template"]["spec"]["containers"][0]["resources"]["limits"].get("nvidia.com/gpu", 0)
    assert gpus == (config.judge.tensor_parallel if config.engine.needs_gpu or config.audit else 0)


@pytest.mark.parametrize("folder", JOBS)
def test_a_rayjob_ends_and_cleans_up(folder):
    job = ray_resource(folder)
    assert len(job["metadata"]["name"]) <= 47
    assert job["spec"]["shutdownAfterJobFinishes"]
    assert 0 <= job["spec"]["ttlSecondsAfterFinished"] < job["spec"]["activeDeadlineSeconds"]
    assert "runtimeEnvYAML" not in job["spec"]  # Where a key would show.


@pytest.mark.parametrize("folder", FOLDERS)
def test_nothing_is_exposed_and_idle_workers_go(folder):
    cluster = cluster_spec(folder)
    kinds = {each["kind"]: each for each in built(folder)}
    assert not kinds.keys() & {"Service", "Ingress", "Secret"}
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert "enableIngress" not in cluster["headGroupSpec"]
    assert cluster["authOptions"]["mode"] == "token"
    assert [group["minReplicas"] for group in cluster["workerGroupSpecs"]] == [0]
    for template in pod_templates(folder):
        assert template["metadata"]["labels"] == kinds["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"]


def test_the_image_has_the_packages_versions():
    versions = dict(re.findall(r"ARG (\w+)_VERSION=(\S+)", (ROOT / "k8s" / "Dockerfile").read_text()))
    needs = map(Requirement, [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["vllm"]])
    allowed = {need.name: need.specifier for need in needs}
    assert versions["RAY"] in allowed["ray"]
    assert versions["VLLM"] in allowed["vllm"]
    for folder in FOLDERS:
        assert cluster_spec(folder)["rayVersion"] == versions["RAY"]
        images = {template["spec"]["containers"][0]["image"] for template in pod_templates(folder)}
        assert [image.rpartition("/")[2] for image in images] == [f"judge-ray:{PROJECT['version']}"]


@pytest.mark.parametrize("script", sorted((ROOT / "jobs").glob("*.sh")), ids=lambda script: script.name)
def test_a_job_scripts_commands_compose(script, tmp_path):
    (tmp_path / "judge-ray").write_text('#!/usr/bin/env bash\necho "${@@Q}"\n')
    (tmp_path / "judge-ray").chmod(0o755)
    usage = re.search(r"bash (\S+) (.*) \[overrides\]", script.read_text())
    assert usage[1] == script.name
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    lines = subprocess.check_output(["bash", script, *usage[2].split(), "seed=7"], env=env, text=True).splitlines()
    configs = [config for line in lines for config in checked_configs(shlex.split(line))]
    assert len(configs) >= 3
    assert {config.seed for config in configs} == {7}


@pytest.mark.parametrize("file", sorted((ROOT / "jobs").glob("*.yaml")), ids=lambda file: file.name)
def test_ray_accepts_a_runtime_environment(file):
    from ray.runtime_env import RuntimeEnv

    environment = RuntimeEnv(**yaml.safe_load(file.read_text()))
    assert (ROOT / environment.working_dir()).is_dir()
    assert all(f"judge_ray-{PROJECT['version']}-" in line for line in environment.pip_config().get("packages", []))
