"""A real Dask scheduler and its workers: separate processes on loopback, in a folder that holds nothing of a study."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

# Dask looks for its own address by way of a public one unless it is given a host. This holds it to loopback.
_DASK = """
import sys

def only_loopback(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple) and arguments[1][0] != "127.0.0.1":
        raise PermissionError(f"{arguments[1]} is not loopback")

sys.addaudithook(only_loopback)
from dask.cli import run_cli
run_cli()
"""
_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_QUIET = {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False", "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms"}


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Rig:
    def __init__(self, folder, environment=None, protocol="tcp"):
        self.folder, self.processes, self.protocol = folder, [], protocol
        self._environment = {**os.environ, **_QUIET, **(environment or {})}
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        told = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", {}, "--port", "0", "--scheduler-file", told)
        try:
            until(lambda: told.exists() and told.read_text().endswith("}"))
        except BaseException:
            self.__exit__()
            raise
        self.address = json.loads(told.read_text())["address"]
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def workers(self, number=1, **environment):
        """Returns once they have joined. Each has a variable WORKER of its own."""
        options = ["--nthreads", "1", "--no-nanny", "--memory-limit", "0", "--local-directory", self.folder / "disk"]
        started = [self._start("worker", environment, self.address, *options) for _ in range(number)]
        until(lambda: all("Registered to" in worker.log.read_text() for worker in started))
        return started

    def _start(self, kind, environment, *arguments):
        name = f"{kind}-{len(self.processes)}"
        with (log := self.folder / f"{name}.log").open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-c", _DASK, kind, *_LOCAL, "--protocol", self.protocol, *map(str, arguments)],
                cwd=self.folder,
                env={**self._environment, "WORKER": name, **environment},
                stdout=output,
                stderr=output,
            )
        process.log, process.name = log, name
        self.processes.append(process)
        return process


def tls_settings(folder):
    """Makes an authority and a certificate that it signs, and gives Dask's settings for them."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    folder.mkdir()
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "member")}
    names = {name: x509.Name.from_rfc4514_string(f"CN={name}") for name in keys}
    pem, now = serialization.Encoding.PEM, datetime.now(UTC)
    for name, key in keys.items():
        certificate = (
            x509.CertificateBuilder(names["ca"], names[name], key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.BasicConstraints(ca=name == "ca", path_length=None), critical=True)
            .add_extension(x509.KeyUsage(True, *[False] * 4, name == "ca", *[False] * 3), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(keys["ca"].public_key()), critical=False)
            .sign(keys["ca"], hashes.SHA256())
        )
        (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
    private = keys["member"].private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "member.key").write_bytes(private)
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": str(folder / "ca.pem")}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"TLS__{role}__CERT": str(folder / "member.pem"), f"TLS__{role}__KEY": str(folder / "member.key")}
    return {f"DASK_DISTRIBUTED__COMM__{name}": value for name, value in settings.items()}
