"""A cluster's Jobs API: starting a job, and following it through dropped connections."""

import json
import logging
import os
import signal
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from judge_ray.errors import InputError, RunError
from judge_ray.runs.folder import redact
from judge_ray.scoring import cluster

ANSWER_SECONDS = 20.0
UPLOAD_SECONDS = 600.0
RECONNECT_SECONDS = 120.0
POLL_SECONDS = 1.0


class _Client(JobSubmissionClient):  # type: ignore[misc]
    def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
        """Ray's own client would wait for ever."""
        seconds = ANSWER_SECONDS if endpoint == "/api/version" else UPLOAD_SECONDS
        return super()._do_request(method, endpoint, timeout=(ANSWER_SECONDS, seconds), **options)


class Jobs:
    def __init__(self, address: str) -> None:
        self._shown = redact(address)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
        with self._explained(), cluster.session():  # Which puts the environment back.
            os.environ["RAY_API_SERVER_ADDRESS"] = address  # Ray lets this variable overrule its argument.
            self._client = _Client(address, headers=json.loads(os.environ.get("RAY_JOB_HEADERS", "{}")))

    def submit(self, command: str, entry_point: str, environment: dict[str, Any], shown: str) -> str:
        job = f"judge-ray-{command}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
        with self._explained():
            try:
                self._client.submit_job(
                    entrypoint=entry_point, submission_id=job, runtime_env=environment, metadata={"command": shown}
                )
            except (TypeError, ValueError) as error:
                raise InputError(f"Ray refuses the runtime environment: {error}") from None
        return job

    def way_back(self, job: str) -> str:
        return (
            f"  To come back:  judge-ray submit --address {self._shown} --follow {job}\n"
            f"  To stop it:    ray job stop --address {self._shown} {job}"
        )

    def follow(self, job: str) -> int:
        """Prints the job's log as it grows, and gives its exit code."""
        with self._explained():
            if all(each.submission_id != job for each in self._client.list_jobs()):
                raise InputError(f"The cluster at {self._shown} has no job {job}. If it was replaced, submit again.")
        printed, began = 0, time.monotonic()
        try:
            while True:
                info, log = self._look(job)
                print(log[printed:], end="", flush=True)
                printed = max(printed, len(log))
                if info.status.is_terminal():
                    return _exit_code(job, info)
                # Each look fetches the whole log, so a long job's is fetched less often.
                time.sleep(POLL_SECONDS * min(1 + (time.monotonic() - began) / 300, 15))
        except KeyboardInterrupt:
            print(f"\nThe job is still running.\n{self.way_back(job)}", file=sys.stderr)
            return 128 + signal.SIGINT

    def _look(self, job: str) -> tuple[Any, str]:
        """The status comes first, so that the log of a finished job is whole."""
        deadline = time.monotonic() + RECONNECT_SECONDS
        while True:
            try:
                with self._explained():
                    return self._client.get_job_info(job), self._client.get_job_logs(job)
            except RunError as error:
                if time.monotonic() > deadline:
                    raise RunError(f"{error}\nThe job may still be running.\n{self.way_back(job)}") from None
                time.sleep(POLL_SECONDS)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError as error:
            raise InputError(f"Can't sign in to the cluster at {self._shown}. {error}") from None
        except (OSError, KeyError) as error:  # The messages of `requests` quote the address, keys and all.
            raise RunError(
                f"No Ray dashboard answers at {self._shown} ({type(error).__name__}). It is usually on port 8265; "
                "with Kubernetes, check that `kubectl port-forward` is running."
            ) from None
        except RuntimeError as error:
            raise RunError(f"The cluster at {self._shown} refused: {error}") from None


def _exit_code(job: str, info: Any) -> int:
    if info.status == JobStatus.SUCCEEDED:
        return 0
    code = info.driver_exit_code or 0
    if 0 < code < 126:  # The command ended by itself, and its log says why.
        return code
    cause = "It was stopped." if info.status == JobStatus.STOPPED else info.message.partition(", last available")[0]
    raise RunError(f"{job} did not finish. {cause}\nFinished work is kept, and the same command resumes.")
