"""Measures what redaction misses, and what it replaces that it should not.

python -m tests.bench.redaction

The samples are invented and model-labelled: each personal value is between « and ». A value counts as missed if it is
left whole. Each sample is redacted alone, which is the hardest case: in a session, one sighting serves for all.
"""

import re
import time

from casereplay.incidents.personal_fields import personal_values, redacted
from casereplay.model.recording import Message, RecordedCall, Recording
from casereplay.privacy.texts import redact_texts

KEY = b"k" * 32
SAMPLES = {
    "JSON": [
        '{"borrower": {"givenName": "«Tariq»", "familyName": "«Mahmood»", "birthDate": "«1975-09-30»"}, "ltv": 0.8}',
        '{"insured_name": "«Beatrix Oyelaran»", "policy_no": "«MTR/88213/04»", "sum_insured": 18000}',
        '{"transfer": {"from_account": "«60318842»", "beneficiary_name": "«Carl Nyberg»", "amount": 75.5}}',
        '{"memberId": "«M0048213»", "contactNumber": "«0161 496 0754»", "cover": "Comprehensive"}',
        '{"correspondence_address": "«Flat 3», «19 Quay» Road, «Whitby», «YO21 3PU»", "since": "2021-06-01"}',
        '{"vehicle": {"registration": "«YD19 KXP»", "make": "Ford"}, "keeper": "«Nia Bevan»"}',
        '{"login": {"username": "«tmahmood75»", "last_ip": "«192.0.2.77»"}, "product_name": "Flexi Loan"}',
        '{"cliente": {"nombre": "«Inés»", "apellidos": "«Roldán Vega»", "dni": "«12345678Z»"}, "importe": 90}',
        '[["«Greta Holm»", "«greta@post.org»", 410]]',
        '{"notes": [{"author": "«Colin Frame»", "text": "Spoke to «Mira», who will pay on 4 May."}]}',
        '{"card": {"holder": "«J P SEXTON»", "masked": "**** «4242»", "brand": "Visa"}, "limit": 3000}',
        '{"joint_applicants": ["«Una Keane»", "«Rory Keane»"], "decision": "Refer"}',
        '{"клиент": {"имя": "«Денис»", "телефон": "«+7 912 555 01 23»"}, "сумма": 900}',
        '{"emergency_contact": {"name": "«Pat Ng»", "relationship": "Sister", "tel": "«07700 900882»"}}',
    ],
    "text with a cue or a pattern": [
        "Hello, this is «Moira Tennant» about the leak on 9 February.",
        "My name's «Kwame», surname «Boateng».",
        "Use IBAN «NL91 ABNA 0417 1643 00» for the 300 euros.",
        "Ring my mobile «07700900314» tomorrow.",
        "The property is «82 Larch» Grove, «Stirling» «FK8 2LQ».",
        "My daughter «Elsie» broke the screen.",
        "Yours faithfully,\n\n«H». «Abernethy» (Mrs)",
        "Date of birth is «11.08.1966» and the postcode is «cf10 3nq».",
        "I paid 12.99 with the Amex «3782 822463 10005».",
        "Mr and Mrs «Szabo» have both signed.",
        "Hola, me llamo «Rafael Ortega» y vivo en «Calle Mayor 14».",
        "Mein Name ist «Ute Brandl», «Lindenstraße 5», «80331» «München».",
        "Με λένε «Ελένη Δήμου».",
        "제 이름은 «박서연»입니다.",
        "«陈»女士您好",
        "- **Passenger:** «Noor Rahman»\n- **Cabin:** Economy",
        "id;last_name;owed\n7;«Fairweather»;20",
        "From: «Leo Marsh» <«leo.marsh@post.org»>\nSubject: Late fee",
    ],
    "text with neither": [
        "«Marcus» said the excess would be waived.",
        "Can you add «Hannah Lindqvist» to the policy?",
        "The other driver, «Paolo Ricci», admitted fault.",
        "its «jo bloggs» again, wheres my money",
        "I am staying at «Heron Cottage» in «Little Snoring».",
        "Передайте это «Ивану Петрову».",
    ],
    "nothing personal": [
        "Thanks, Please refund order A-1042 for £89.00 by Friday.",
        "Hi, I am Very unhappy with the Premier Account. This is Unacceptable.",
        "Flight HAT136 leaves JFK at 19:00 on 2024-05-20 and costs $255.",
        "Refunds over 500 need approval. See section 4.2.1 of the Lending Policy.",
        '{"name": "Fixed Rate Bond", "apr": 4.1, "term_months": 24, "created": 1716163200}',
        '{"order_id": "20240520001", "status": "Shipped", "items": [{"name": "Oak Table", "qty": 1}]}',
        "Address: the customer must confirm it first.\nName: ask for it.",
        "Dear Valued Customer, your Direct Debit of 1,250.00 is due on 01/06/2025.",
    ],
}


def score_sample(sample):
    """Returns the personal values that redaction left, and the other words that it changed."""
    pieces = re.split("[«»]", sample)
    [redacted_sample], _ = redact_texts(["".join(pieces)], KEY, regions=["GB"])
    missed = []
    harmed = []
    position = 0
    for index, old in enumerate(pieces):
        new = redacted_sample[position : position + len(old)]
        position += len(old)
        is_personal = index % 2 == 1
        if not is_personal:
            harmed += [before for before, after in zip(old.split(), new.split(), strict=True) if before != after]
        elif new == old:
            missed.append(old)
    return missed, harmed


def seconds_for(people):
    """Returns the CPU time that it takes to redact a tool's result with this many people in it."""
    rows = [
        {"customer_id": 100_000 + n, "email": f"p{n}@post.org", "dob": f"{1940 + n % 60}-03-{1 + n % 28:02}", "sum": n}
        for n in range(people)
    ]
    call = RecordedCall(tool="customers", result=rows)
    recording = Recording(format="bench", messages=[Message(role="assistant", calls=[call])])
    began = time.process_time()
    redacted(recording, set().union(*personal_values(recording, regions=["GB"]).values()), KEY)
    return time.process_time() - began


def main():
    for group, samples in SAMPLES.items():
        missed = []
        harmed = []
        for sample in samples:
            sample_missed, sample_harmed = score_sample(sample)
            missed += sample_missed
            harmed += sample_harmed
        values = sum(sample.count("«") for sample in samples)
        print(f"{group}: {values - len(missed)} of {values} values replaced, and {len(harmed)} other words")
        print(f"  missed: {missed}\n  wrongly replaced: {harmed}")
    print(f"A result of 5,000 people takes {seconds_for(5000):.1f} s of CPU.")


if __name__ == "__main__":
    main()
