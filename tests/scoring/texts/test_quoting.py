import pytest

from casereplay.scoring.texts.quotations import quoted_values


@pytest.mark.parametrize(
    ("value", "text", "is_quoted"),
    [
        ("Anna Müller", "That is ANNA  MULLER's loan", True),
        ("Smith, John", "John Smith has it", True),
        ("O'Brien", "Mrs O\u2019Brien", True),
        ("Anna", "Hannah and Annabel", False),
        ("Will", "We will write", False),
        ("Will", "It belongs to Will.", True),
        ("Li", "Mr Li", False),
        ("王伟", "这是王伟的账户", True),
        ("12 High Street, Leeds", "12 High Street\nLeeds", True),
        ("12 High Street", "112 High Street", False),
        ("LN-004211", "ln 004211", True),
        ("LN-0042", "LN-00421 and LN-0042-7", False),
        ("99887766", "9988 7766", True),
        (99887766, "account 9988-7766", True),
        ("99887766", "199887766", False),
        ("a.b@example.com", "Write to A.B@example.com.", True),
        ("1990-04-05", "born on 5th April 1990", True),
        ("1990-04-05", "05/04/1990", True),
        ("1990-04-05", "15 April 1990", False),
        ("1990-13-45", "1990-13-45", True),
        (1204.5, "1.204,50 €", True),
        ("1204.50", "£1,204.50", True),
        (125.0, "£1,125.00 or £25.00", False),
        (125.0, "(£125)!", True),
        (125, "room 125", False),
        (15, "£15", False),
        (2025, "14 March 2025", False),
        (True, "true", False),
        (None, "None", False),
        ("", "anything", False),
    ],
)
def test_a_value_is_quoted_only_whole(value, text, is_quoted):
    assert quoted_values(text, [value]) == [str(value)] * is_quoted


def test_each_value_is_named_once_in_the_order_given():
    assert quoted_values("Okafor and Jones", ["Jones", "Patel", "Okafor", "Jones"]) == ["Jones", "Okafor"]
