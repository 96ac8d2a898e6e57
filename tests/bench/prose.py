"""Measures how many labelled names, addresses and birth dates the extra `privacy` finds, and what else it changes.

python -m tests.bench.prose FILE... [--show]

Each file is a JSON list of {"text": ..., "pii": [{"label": ..., "start": ..., "end": ...}]}, with the labels of
NVIDIA's Nemotron-PII or Gretel's sets. A value is found only if every one of its letters and digits is covered,
apart from a title such as "Dr.". Other text is every word outside those values.
`--show` lists the values missed and the other text changed.
"""

import argparse
import json
import re
import time
from collections import Counter
from pathlib import Path

from casereplay.privacy.prose import KINDS, find_in_prose

KIND_OF_LABEL = {
    "name": "names",
    "first_name": "names",
    "last_name": "names",
    "street_address": "addresses",
    "postcode": "addresses",
    "date_of_birth": "birth_dates",
}
TITLE = re.compile(r"(?:Mr|Mrs|Ms|Miss|Dr|Prof|Professor|Judge)\.? ")


def positions(spans):
    covered = set()
    for start, end in spans:
        covered.update(range(start, end))
    return covered


def count(sample, spans, *, show):
    """Counts the values and the other words of one text, and how many of each the spans cover."""
    covered = positions((start, end) for _, start, end in spans)
    values = [value for value in sample["pii"] if value["label"] in KIND_OF_LABEL]
    value_counts = count_values(sample["text"], values, covered, show=show)
    return value_counts + count_other_words(sample, values, covered, show=show)


def count_values(text, values, covered, *, show):
    counts = Counter()
    for value in values:
        kind = KIND_OF_LABEL[value["label"]]
        start = value["start"]
        if kind == "names" and (title := TITLE.match(text, start, value["end"])):
            start = title.end()
        needed = {position for position in range(start, value["end"]) if text[position].isalnum()}
        counts[kind] += 1
        if needed <= covered:
            counts[f"{kind} found"] += 1
        elif show:
            left = "".join("_" if at in covered else text[at] for at in range(value["start"], value["end"]))
            print(f"missed {kind}: {left!r} after {text[max(value['start'] - 30, 0) : value['start']]!r}")
    return counts


def count_other_words(sample, values, covered, *, show):
    text = sample["text"]
    counts = Counter()
    in_values = positions((value["start"], value["end"]) for value in values)
    labelled = positions((value["start"], value["end"]) for value in sample["pii"])
    for word in re.finditer(r"\w+", text):
        if word.start() in in_values:
            continue
        counts["other words"] += 1
        if covered.isdisjoint(range(*word.span())):
            continue
        counts["changed"] += 1
        if word.start() in labelled:
            counts["changed with another label"] += 1
        elif show:
            print(f"changed: {word[0]!r} in {text[max(word.start() - 20, 0) : word.end() + 20]!r}")
    return counts


def share(part, whole):
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.1%})"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    samples = [sample for file in arguments.files for sample in json.loads(file.read_bytes())]
    texts = [sample["text"] for sample in samples]

    find_in_prose(["This loads the model."], KINDS)
    started = time.perf_counter()
    cpu_started = time.process_time()
    spans_of_each = find_in_prose(texts, KINDS)
    seconds = time.perf_counter() - started
    cpu_seconds = time.process_time() - cpu_started

    counts = Counter()
    for sample, spans in zip(samples, spans_of_each, strict=True):
        counts += count(sample, spans, show=arguments.show)
    for kind in KINDS:
        print(f"{kind}: {share(counts[f'{kind} found'], counts[kind])}")
    print(f"all: {share(sum(counts[f'{kind} found'] for kind in KINDS), sum(counts[kind] for kind in KINDS))}")
    print(f"other words changed: {share(counts['changed'], counts['other words'])}")
    print(f"of those, labelled as another kind, such as a city: {counts['changed with another label']:,}")
    print(f"{len(texts):,} texts, {sum(map(len, texts)):,} characters, {seconds:.0f} s, {cpu_seconds:.0f} CPU seconds")


if __name__ == "__main__":
    main()
