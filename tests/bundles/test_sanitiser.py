import gzip
import io
import lzma
import zipfile

import pytest

from casereplay import InputError
from casereplay.bundles.commands.draft import Options, draft_for_command
from casereplay.bundles.secret_filter import SecretFilter
from tests.bundles.support import KEY, write

LEFT_ALONE = """\
import threading, os
local = threading.local()
def call(self, api_key=None, password=word):
    token = os.environ["LOANS_TOKEN"]
    headers = {"Authorization": f"Bearer {api_key}", "api_key": api_key}
    return self.internal, self.corp.local, "http://127.0.0.1:8000", "https://example.com/x", "settings.local"
LIMIT, SIZE, NAME = 100000000, "1073741824", "Yearly Limit"
"""


def sanitised(tmp_path, files, **options):
    draft = draft_for_command("T1", "sh job.sh", write(tmp_path, files), Options(**options), timeout=5)
    return draft.sanitiser.redact(draft.bundle)


def test_ordinary_code_and_lock_files_are_left_alone(tmp_path):
    lock = 'nvidia==10.3.2.106 --hash=sha256:ab12345678901cd\nversion = "10.3.2.106"\nsize = 123456789\n'
    files = {"a.py": LEFT_ALONE, "requirements.txt": lock, "pyproject.toml": 'name = "Some Thing"\n'}
    bundle = sanitised(tmp_path, files)
    assert {name: one.data.decode() for name, one in bundle.code.items()} == files
    assert bundle.manifest.sanitiser.counts == {}


@pytest.mark.parametrize(
    ("text", "left", "kind"),
    [
        (f'client = Client("{KEY}")', 'client = Client("[API key]")', "API key"),
        (f"x = 1  # was {KEY}", "x = 1  # was [API key]", "API key"),
        ('PASSWORD: str = "hunter2"', 'PASSWORD: str = "[password]"', "password"),
        (
            "url = 'postgresql://app:hunter2@db.example.com/x'",
            "url = 'postgresql://app:[password]@db.example.com/x'",
            "password",
        ),
        ('host = "ledger-2.prod.internal:5432"', 'host = "internal-1.invalid:5432"', "internal address"),
        ('url = "https://wiki.corp.example.com/a"', 'url = "https://internal-1.invalid/a"', "internal address"),
        ('url = "http://ledger:8000/a"', 'url = "http://internal-1.invalid:8000/a"', "internal address"),
        ('os.environ.get("DB_PASSWORD", "hunter6Xq")', 'os.environ.get("DB_PASSWORD", "[password]")', "password"),
        ('log_in(password="two words7")', 'log_in(password="[password]")', "password"),
        ('get(auth=("bob", "hunter8Xq"))', 'get(auth=("bob", "[password]"))', "password"),
        ('host = "10.20.30.40"', 'host = "internal-1.invalid"', "internal address"),
        ('host = "fd12:3456::1"', 'host = "internal-1.invalid"', "internal address"),
        ('file = "/home/odile/notes"', 'file = "/redacted/notes"', "path"),
        ('file = "/srv/bank/study/notes"', 'file = "/redacted/notes"', "path"),
        ('x = "from-the-environment"', 'x = "[secret]"', "secret"),
    ],
)
def test_what_is_private_in_code_is_replaced_by_its_type(text, left, kind):
    secret_filter = SecretFilter(["/srv/bank/study"], ["from-the-environment"])
    assert secret_filter.clean_file("a.py", text) == left
    assert dict(secret_filter.counts) == {kind: 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_personal_value_gets_one_stand_in_in_every_file_whatever_its_encoding(tmp_path, encoding):
    rows = "email,card,note\r\nodile.m@example.com,4111 1111 1111 1111,café\r\n"
    bundle = sanitised(tmp_path, {"people.csv": rows.encode(encoding), "a.py": 'VIP = "odile.m@example.com"'})
    email, card, note = bundle.code["people.csv"].data.decode(encoding).split("\r\n")[1].split(",")
    assert "odile" not in email
    assert card != "4111 1111 1111 1111"
    assert len(card) == 19
    assert note == "café"
    assert bundle.code["a.py"].data.decode() == f'VIP = "{email}"'
    assert bundle.manifest.sanitiser.counts == {"cards": 1, "emails": 1}


def test_stand_ins_differ_between_bundles_so_that_none_is_a_hash_of_its_value(tmp_path):
    files = {"a.py": 'VIP = "odile.marchetti@example.com"'}
    assert sanitised(tmp_path, files).code != sanitised(tmp_path, files).code


def test_a_binary_file_is_named_as_unread_and_refused_if_it_holds_a_key(tmp_path):
    assert sanitised(tmp_path, {"model.bin": b"\0\1"}).manifest.sanitiser.unread == ("model.bin",)
    with pytest.raises(InputError, match=r"model\.bin holds a key"):
        sanitised(tmp_path, {"model.bin": b"\0" + KEY.encode()})


@pytest.mark.parametrize("held", [b"Zed Quorn", b"zed.q@example.com"])
def test_a_binary_file_with_a_personal_value_is_refused_until_it_is_omitted(tmp_path, held):
    with pytest.raises(InputError, match="--omit"):
        sanitised(tmp_path, {"app.db": b"\0" + held}, redact=["Zed Quorn"])
    assert sanitised(tmp_path, {}, redact=["Zed Quorn"], omit=["*.db"]).code == {}


def zipped(name, content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "held"),
    [
        ("people.csv.gz", gzip.compress(b"surname,date_of_birth\nMarchetti,1971-03-04\n", mtime=0), "personal data"),
        ("book.xlsx", zipped("strings.xml", "<t>zed.q@example.com</t>" * 9), "an e-mail address"),
        ("old.zip", zipped("log.xz", lzma.compress(f"key {KEY} ".encode() * 9)), "a key"),
    ],
    ids=["gzip", "workbook", "nested"],
)
def test_a_compressed_file_is_searched(tmp_path, name, content, held):
    with pytest.raises(InputError, match=f"{name} holds {held}"):
        sanitised(tmp_path, {name: content})


def test_a_compressed_file_with_nothing_personal_is_packed(tmp_path):
    assert "rates.csv.gz" in sanitised(tmp_path, {"rates.csv.gz": gzip.compress(b"term,rate\n12,4.5\n")}).code


def test_yaml_is_searched_as_data(tmp_path):
    text = (
        sanitised(tmp_path, {"conf.yaml": "name: Odile Marchetti\ndate_of_birth: 1971-03-04\n"}).code["conf.yaml"].data
    )
    assert b"Marchetti" not in text
    assert b"1971-03-04" not in text


def test_an_allowed_variable_keeps_its_name_and_loses_its_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("LOANS_TOKEN", "plain words here")
    bundle = sanitised(tmp_path, {}, env=["LOANS_TOKEN", "MODE=strict", f"DATA={tmp_path}/data"])
    assert bundle.manifest.surroundings.environment == {
        "LOANS_TOKEN": "[secret]",
        "MODE": "strict",
        "DATA": "{root}/data",
    }
