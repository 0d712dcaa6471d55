"""A Spark standalone master with two workers, on loopback."""

import sys
import sysconfig
from contextlib import ExitStack, contextmanager

import psutil

from tests.jobs.submit import free_port, is_listening, kill, start, wait_for


@contextmanager
def standalone(folder, memory="1g"):
    """Yields options for spark-submit. The workers' Python has the requirements, and no way to the checkout."""
    python, port = folder / "worker-python", free_port()
    packages = sysconfig.get_path("purelib")
    python.write_text(f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{packages}" exec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    environment = {"PYTHONPATH": None, "SPARK_LOCAL_IP": "127.0.0.1", "XDG_CACHE_HOME": str(folder / "cache")}
    environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
    with ExitStack() as running:

        def daemon(name, *options):
            kind = f"org.apache.spark.deploy.{name.lower()}.{name}"
            command = ["spark-class", kind, "--host", "127.0.0.1", "--webui-port", free_port(), *options]
            process = start("sh", "-c", f'exec "$@" >>{name}.log 2>&1', "sh", *command, cwd=folder, env=environment)
            running.callback(process.communicate)
            running.callback(kill, process)

        daemon("Master", "--port", port)
        wait_for(lambda: is_listening(port))
        for number in range(2):
            daemon(
                "Worker", "--cores", 1, "--memory", memory, "--work-dir", f"work-{number}", f"spark://127.0.0.1:{port}"
            )
        settings = {"pyspark.python": python, "pyspark.driver.python": sys.executable, "executor.memory": memory}
        settings |= {"ui.enabled": "false", "sql.shuffle.partitions": 8}
        yield [
            f"--master=spark://127.0.0.1:{port}",
            *(f"--conf=spark.{key}={value}" for key, value in settings.items()),
        ]


def kill_executor_of(worker_pid):
    next(process for process in psutil.Process(worker_pid).parents() if process.name() == "java").kill()
