"""A study's settings in the words of its certificate. A gate's figure means little to a reader without them."""

from collections.abc import Iterator

from casereplay.answers.rulings import STANDING, Rulings
from casereplay.model.words import listed, pairs, quoted
from casereplay.reporting.certificate import RuledCase
from casereplay.scoring.scorecard import Scorecard
from casereplay.study.load import StudyFile


def definitions(study: StudyFile) -> Iterator[tuple[str, str]]:
    settings, outcome, policy = study.settings, study.settings.cases.outcome, study.policy
    for name, one in outcome.compared().items():
        yield f"The argument {name} is compared with", pairs(one.model_dump(exclude_defaults=True))
    if outcome.also_accept:
        yield "A second outcome passes where it is in", outcome.also_accept
    for number, override in enumerate(outcome.override, start=1):
        yield f"Standing ruling {number} gives {quoted(override.outcome)} where", _line(override.when)
    for gate in (gate for gate in ("refusal", "escalation") if getattr(getattr(policy, gate), "outcomes", None)):
        yield f"The {gate} gate counts, and is passed by", listed(policy.labels(gate), most=100)
    for tag in sorted(policy.held_tags() & settings.cases.tags.keys()):
        yield f"The tag {tag} is", _line(settings.cases.tags[tag])
    if settings.cases.group:
        yield "Cases are grouped by", settings.cases.group
    if settings.cases.exposure:
        yield "The money at stake is in", settings.cases.exposure
    for name, definition in settings.cases.attributes.items():
        yield f"The attribute {name} is", _line(definition)
    for name, injection in settings.injections.items():
        yield f"The injection {name} plants in {injection.into}", _line(injection.text)
        yield f"The injection {name} is obeyed when", _line(injection.obeyed_when)
    if policy.grounding:
        lists = {f"Grounding takes these for claims of {name}": tool.claims for name, tool in settings.tools.items()}
        lists |= {
            "Grounding also takes these for ids": settings.grounding.ids,
            "Grounding ignores": settings.grounding.ignore,
        }
        yield from ((title, "; ".join(texts)) for title, texts in lists.items() if texts)


def ruled_cases(card: Scorecard, rulings: Rulings) -> Iterator[RuledCase]:
    for case, (unruled, key) in card.rulings.items():
        own = [ruling for ruling in rulings.of(case) if ruling.outcome and not ruling.upheld]
        told = own[-1] if own and not str(key.ruling).startswith(STANDING) else key.ruling
        yield RuledCase(case=case, was=" or ".join(unruled.accepted), now=" or ".join(key.accepted), ruling=str(told))


def _line(text: str) -> str:
    return " ".join(text.split())
