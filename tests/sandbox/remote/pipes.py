"""The SQL server as a child process, on a Python that has none of the installed packages."""

import subprocess
import sys
from contextlib import closing, contextmanager, suppress

from casereplay.sql.remote.client import SqlClient
from casereplay.sql.remote.launch import server_command, server_environment


class PipeChannel:
    def __init__(self, process):
        self.process = process

    def send(self, data):
        if self.process.stdin.closed:
            raise BrokenPipeError
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def read_lines(self):
        with self.process.stdout:
            yield from self.process.stdout

    def close(self):
        with suppress(OSError):
            self.process.stdin.close()


@contextmanager
def piped_server(written, python=sys.executable, **variables):
    """Gives the client and the server's process."""
    pipe, environment = subprocess.PIPE, server_environment() | variables
    process = subprocess.Popen(server_command(python), stdin=pipe, stdout=pipe, env=environment)
    with closing(SqlClient(PipeChannel(process), written)) as client:
        yield client, process
    process.wait(timeout=60)
