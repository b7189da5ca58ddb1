"""Whether a cluster can grow, and waiting for its first node. Ray's autoscaler doesn't publish its limits."""

from judge_ray.scoring.ray_internals import infeasible_requests, instance_ids

LOOK_SECONDS = 2.0


def has_autoscaler() -> bool:
    """KubeRay and Ray's cluster launcher give their nodes an instance id. A plain `ray start` doesn't."""
    return any(instance_ids())


def await_node(cpus: float, gpus: float, accelerator: str | None, trust_refusal: bool) -> None:
    """Asks for one actor's resources. Returns once a node has them, or once the autoscaler says that none can."""
    import ray

    probe = ray.remote(num_cpus=cpus, num_gpus=gpus, accelerator_type=accelerator)(lambda: None).remote()
    while not ray.wait([probe], timeout=LOOK_SECONDS)[0]:
        if trust_refusal and (cpus, gpus) in infeasible_requests():
            ray.cancel(probe)
            return
