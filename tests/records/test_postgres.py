"""Against a real PostgreSQL server, which the tests start on loopback."""

import os
import shutil
import socket
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import psycopg
import pytest

from casereplay import InputError
from tests.support import ACCOUNTS, CASES, typed_rows

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("postgres")]
PASSWORD = "s3cret/mark@er"


@pytest.fixture(scope="module")
def server():
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).parent
    user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with TemporaryDirectory() as folder:

        def call(program, *arguments):
            subprocess.run(
                [programs / program, "-D", "data", *arguments],
                cwd=folder,
                check=True,
                stdout=subprocess.DEVNULL,
                **user,
            )

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, **user)
        call(
            "initdb", "--username=analyst", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"
        )
        call(
            "pg_ctl", "start", "--wait", "--log=log", "-o", f"-p {port} -h 127.0.0.1 -k {folder} -c timezone=Asia/Tokyo"
        )
        try:
            url = f"postgresql://analyst@127.0.0.1:{port}/postgres"
            with psycopg.connect(url, password=PASSWORD, autocommit=True) as connection:
                connection.execute("""
                    set timezone = 'Europe/London';
                    create table accounts (account text, since timestamptz, refunds int, active boolean);
                    create table cases (id text, account text, arrived timestamp, closed timestamp, message text,
                                        asked numeric(9, 2), result text, paid float8, appeal text, note text);
                    create function purge() returns int language sql as 'delete from accounts returning 1'
                """)
                for name, text in (("accounts", ACCOUNTS), ("cases", CASES)):
                    for row in typed_rows(text):
                        connection.execute(
                            f"insert into {name} values ({', '.join(['%s'] * len(row))})", list(row.values())
                        )
                yield url, connection
        finally:
            call("pg_ctl", "stop", "--mode=immediate")


def test_a_query_gives_the_same_digest_and_its_password_is_written_nowhere(desk, server, monkeypatch):
    clean, (url, _) = desk.build().digest, server
    monkeypatch.setenv("WAREHOUSE", PASSWORD)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    desk.set(
        {
            "cases.source": {
                "url": url.replace("@", ":${WAREHOUSE}@"),
                "query": "select * from cases where id like 'C%';",
            }
        }
    )
    result = desk.set({"tables.accounts.source": {"url": url, "query": "select * from accounts order by since"}}).run(
        "sound"
    )
    assert result.caseset.digest == clean
    assert result.verdict == "pass"
    written = b"".join(path.read_bytes() for path in desk.folder.rglob("*") if path.is_file())
    assert [secret for secret in (PASSWORD, quote(PASSWORD, safe="")) if secret.encode() in written] == []


@pytest.mark.parametrize(
    "query",
    [
        "delete from accounts returning *",
        "with gone as (delete from accounts returning *) select * from gone",
        "select purge()",
        "select 1; commit; delete from accounts",
    ],
)
def test_a_query_cannot_write(desk, server, monkeypatch, query):
    url, connection = server
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with pytest.raises(InputError, match="only reads"):
        desk.set({"tables.accounts.source": {"url": url, "query": query}}).build()
    assert connection.execute("select count(*) from accounts").fetchone() == (6,)


def test_a_wrong_password_is_one_message_that_does_not_repeat_it(desk, server, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "wrong-marker")
    with pytest.raises(InputError, match=r"source\.url.*password authentication failed") as caught:
        desk.set({"cases.source": {"url": server[0], "query": "select 1"}}).build()
    assert "wrong-marker" not in str(caught.value)
