import pytest

from tests.support import Desk

PEOPLE = """\
account,name,email,card,born,town
001,Zebedee Quillfeather,zq.marker@example.org,4111111111111111,1961-02-03,Leeds
002,Ottoline Vexworth,ov.marker@example.org,5500005555555559,1972-03-04,York
003,Жанна Маркерова,zm.marker@example.org,4012888888881881,1983-04-05,Leeds
004,Bill Snodgrassley,bs.marker@example.org,6011111111111117,1994-05-06,Hull
005,Imogen Thraxby,it.marker@example.org,3530111333300000,1955-06-07,Hull
"""


@pytest.fixture
def people(tmp_path, monkeypatch):
    """The tests' study, with personal data in columns, a request, a note, a follow-up and a document."""
    monkeypatch.setenv("CASEREPLAY_PROTECT_KEY", "k" * 32)
    desk = Desk(tmp_path / "study").write("people.csv", PEOPLE)
    desk.edit("cases.csv", "Refund please", "Refund 41.90 of 2025-03-01 to QUILLFEATHER on 4111 1111 1111 1111")
    desk.edit("cases.csv", "One more", "One more for 002. Ring 020 7946 0958 or other.marker@example.net")
    desk.edit("cases.csv", "Goodwill", "Goodwill for Mrs Vexworth to GB82 WEST 1234 5698 7654 32")
    desk.write("later.csv", "id,at,text\nC4,2025-03-06 09:30,It is snodgrassley; use 20-30-40 87651234\n")
    desk.write("letters.csv", "account,letter\n005,imogen_thraxby.txt\n004,ottoline_vexworth.png\n")
    desk.write("imogen_thraxby.txt", "Dear Imogen, card 3782 822463 10005").write("ottoline_vexworth.png", "")
    table = {"history": {"shape": "static"}, "link": {"account": "case.account"}}
    return desk.set(
        {
            "cases.follow_ups": {"source": "later.csv", "case": "id", "at": "at", "text": "text"},
            "tables.people": {"source": "people.csv", **table},
            "tables.letters": {"source": "letters.csv", "files": ["letter"], **table},
            "tools.get_person": {"read": "select * from people left join letters using (account)"},
        }
    )


@pytest.fixture
def protected(people):
    columns = ["people.account", "people.name", "people.email", "people.card"]
    kinds = ["emails", "phones", "cards", "accounts"]
    return people.set({"protect": {"pseudonymise": columns, "drop": ["people.born"], "in_text": kinds}})
