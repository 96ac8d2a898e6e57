"""Takes keys, tokens and passwords out of text and JSON, by their shape and by the name that they stand under."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from casereplay.model.base import Json

KEY, TOKEN, PASSWORD, PRIVATE_KEY, SECRET = KINDS = "API key", "token", "password", "private key", "secret"
_PLACEHOLDERS = tuple(f"[{kind}]" for kind in KINDS)


def _word(prefix: str, rest: str) -> str:
    """At the start of a word, which may follow an escape. With the prefix first, the search is many times quicker."""
    return rf"{prefix}(?:(?<![A-Za-z0-9]{prefix})|(?<=\\[nrt]{prefix})|(?<=%[0-9A-F]{{2}}{prefix})){rest}"


_MIXED = r"(?=[\w.~+/-]{0,80}?(?:\d|[a-z][A-Z]))"
_SPOKEN_PASSWORD = r"ass(?:word|phrase|code) is:? +[\"']?(?P<it>(?=[^\s\"']{0,40}?\d)[^\s\"'\\]{5,}[^\s\"'\\.,;])"
_BY_SHAPE = {
    # A key that the tracer cut short has no last line.
    PRIVATE_KEY: [
        r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:[\w\s+/=\\:,.]|-(?!----))*+(?:-----END[A-Z0-9 ]+-----)?"
    ],
    KEY: [
        _word("sk-", r"(?:(?:proj|ant|lf|or|live|test|svcacct|admin)-[\w-]{8,}|(?=[\w-]{0,40}?[^\W_]{12})[\w-]{16,})"),
        _word("[sr]k_", r"(?:live|test)_\w{10,}"),
        _word("A[KS]IA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
        _word("AIza", r"[\w-]{30,}"),
        _word("lsv2_", r"(?:pt|sk)_\w{20,}"),
        _word("gsk_", r"[A-Za-z0-9]{30,}"),
        _word("xai-", r"[A-Za-z0-9]{30,}"),
        _word(r"SG\.", r"[\w-]{16,40}\.[\w-]{16,}"),
    ],
    TOKEN: [
        r"(?:Bearer|bearer|BEARER)(?: +|%20)(?P<it>" + _MIXED + r"[\w.~+/-]{11,}[\w~+/-]=*|[\w~+/-]{24,}=*)",
        r"Basic (?P<it>(?=[A-Za-z0-9+/]{0,40}?[a-z][A-Z0-9]{2})(?:[A-Za-z0-9+/]{4}){3,}+[A-Za-z0-9+/=]{0,4})",
        r"eyJ(?:(?<![\w-]eyJ)|(?<=\\[nrt]eyJ)|(?<=%[0-9A-F]{2}eyJ))[\w-]{8,}+(?:\.[\w-]*+){1,3}\.[\w-]*",
        _word("gh[pousr]_", r"[A-Za-z0-9]{20,}"),
        _word("github_pat_", r"\w{20,}"),
        _word("glpat-", r"[\w-]{16,}"),
        _word("xox[abeprs]-", r"[\w-]{10,}"),
        _word("xapp-", r"\d-[\w-]{10,}"),
        _word(r"ya29\.", r"[\w.-]{20,}"),
        _word("hf_", r"[A-Za-z0-9]{30,}"),
        _word("npm_", r"[A-Za-z0-9]{30,}"),
        _word(r"hvs\.", r"[\w-]{20,}"),
        r"hooks\.slack\.com/services/(?P<it>[\w/]{20,})",
    ],
    SECRET: [
        _word("whsec_", r"[\w+/=]{16,}"),
        _word("GOCSPX-", r"[\w-]{16,}"),
        r"[?&](?:key|sig|signature|X-Amz-Signature|X-Goog-Signature)=(?P<it>" + _MIXED + r"[\w%.~+/=-]{16,})",
    ],
    PASSWORD: [
        r"://[^\s/:@\"'\\]{0,100}:(?!\d+[?#,])(?P<it>[^\s/\"'\\]{1,200})@(?=[\w\[])",
        _SPOKEN_PASSWORD,
    ],
}
_SHAPES = [(kind, re.compile(shape, re.ASCII)) for kind, shapes in _BY_SHAPE.items() for shape in shapes]

_NOT_CREDENTIALS = (
    "page|next|prev|previous|continuation|pagination|cursor|sync|resume|idempotency|request|card|payment|"
    "stop|eos|bos|pad|first|last|max|per"
)
_BY_NAME = [
    (PASSWORD, True, r"pass_?(word|wd|phrase|code)s?$|(^|_)pwd$|(db|smtp|user)_pass$"),
    (PRIVATE_KEY, True, r"private_?key$"),
    (KEY, True, r"api_?keys?$|(secret|access|subscription|signing|encryption|master|functions|auth)_?key$"),
    (SECRET, True, r"(client|api|app|webhook|signing|shared|jwt)_?secret$|^secret$"),
    (TOKEN, True, r"(access|refresh|auth|bearer|session|api|security|(^|_)id)_?token$"),
    # These have ordinary uses too, such as a claim's authorization, so the value must look the part.
    (KEY, False, r"(account|app|license|service|openai|anthropic)_?key$"),
    (SECRET, False, r"(^|_)(secrets?|credentials?|cookies?)$"),
    (TOKEN, False, rf"^(?!(.*_)?({_NOT_CREDENTIALS})_?token$)(.*token|(.*_)?(jwt|bearer|auth))$"),
    (TOKEN, False, r"(^|(proxy|headers?|http|x)_)authorization$"),
]
_NAME_ENDS = r"(?:key|token|secret|pass(?:word|wd|phrase|code)?|pwd|credential|cookie|jwt|auth|authorization)s?"
_ASSIGNED = re.compile(_NAME_ENDS + r"(?P<how>\\{0,7}[\"']?[ \t]{0,9}(?:=>?|:|%3D|>)[ \t]{0,9})", re.I | re.ASCII)
_NAME_START = re.compile(r"(?:\\[nrt])?([\w.-]*)\Z", re.ASCII)
_VALUE = re.compile(
    r"b?(?P<quote>\\{0,7}+[\"'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n])){0,8192}+)"
    r"|(?P<bare>(?:(?:Bearer|Basic|Token|Digest|ApiKey) )?[^\s\"'\\&,;<>(){}\[\]]+)"
)
_COOKIES = re.compile(r"[\w.-]+=[^\s;\"'\\]*(?:; ?[\w.-]+=[^\s;\"'\\]*)*")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|digest|apikey) +(?=\S+$)")
_HIDDEN = re.compile(r"(?i)|none|null|true|false|\*+|(bearer|basic|token)|\$\{?\w+\}?|[\[<]?(redacted|masked)[\]>]?")
_HOLDS_THE_VALUE = {"value", "stringValue", "string_value", "default", "const", "example", "examples", "new", "old"}
_SCHEMA = {"type", "$ref", "anyOf", "oneOf", "description"}

Rule = tuple[str, bool]
"""The kind of secret that a name stands for, and whether any value under it is one."""


def text_without_secrets(text: str) -> tuple[str, Counter[str]]:
    """The text with a placeholder such as `[token]` for each secret, and how many there were of each kind."""
    cleaned, found = json_without_secrets(text)
    return str(cleaned), found


def credentials_in(text: str) -> Iterator[str]:
    """Gives what has the shape of a machine's credential. A password that a sentence speaks of is none."""
    if len(text) < 12:
        return
    for _, shape in _SHAPES:
        if shape.pattern != _SPOKEN_PASSWORD:
            for match in shape.finditer(text):
                found = match[match.lastgroup or 0]
                if len(found) >= 6 and not found.startswith("["):
                    yield found


def json_without_secrets(value: Json, context: Json = None) -> tuple[Json, Counter[str]]:
    """A secret that is named once, here or in `context`, is also taken out wherever it stands without its name."""
    learner = _Sweep({})
    cleaned = learner.json(value)
    found = learner.found.copy()
    learner.json(context)
    if not learner.seen:
        return cleaned, found
    sweep = _Sweep(learner.seen)
    return sweep.json(value), sweep.found


@lru_cache(maxsize=4096)
def name_rule(name: str) -> Rule | None:
    """Says what kind of secret the name of a field, a variable or an option stands for, if any."""
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name[-80:])).strip("_").lower()
    return next(((kind, sure) for kind, sure, pattern in _BY_NAME if re.search(pattern, words)), None)


def _is_secret(value: str, sure: bool) -> bool:
    value = value.strip()
    if _HIDDEN.fullmatch(value) or value.endswith(_PLACEHOLDERS):
        return False
    if sure or _SCHEME.match(value) or _COOKIES.match(value):
        return True
    is_word = value.isalpha() and len(value) < 16
    is_reference = re.fullmatch(r"[A-Z]{0,5}[-/]?[\d/-]{1,14}", value)
    return len(value) >= 8 and len(value.split()) == 1 and not is_word and not is_reference


class _Sweep:
    def __init__(self, known: dict[str, str]) -> None:
        self.found: Counter[str] = Counter()
        self.seen: dict[str, str] = {}
        self._known = known
        self._echo = re.compile("|".join(map(re.escape, sorted(known, key=len, reverse=True)))) if known else None
        self._clean: set[str] = set()

    def json(self, value: Json, rule: Rule | None = None) -> Json:
        if isinstance(value, str):
            return self._hide(value, rule[0]) if rule and _is_secret(value, rule[1]) else self._text(value)
        if isinstance(value, list | tuple):
            if len(value) == 2 and isinstance(value[0], str) and (named := name_rule(value[0])) and not rule:
                is_header = isinstance(value[1], str) and not re.fullmatch(r"[A-Za-z_]+\d?", value[1])
                return [self._text(value[0]), self.json(value[1], (named[0], False) if is_header else None)]
            return [self.json(item, rule) for item in value]
        if isinstance(value, dict):
            return self._object(value, rule)
        return self._hide(str(value), PASSWORD) if rule == (PASSWORD, True) and type(value) is int else value

    def _object(self, value: dict[str, Json], rule: Rule | None) -> dict[str, Json]:
        label = value.get("key", value.get("name"))
        labelled = rule or (name_rule(label) if isinstance(label, str) else None)
        inherited = (rule[0], False) if rule and _SCHEMA.isdisjoint(value) else None
        cleaned: dict[str, Json] = {}
        for key, item in value.items():
            name = self._text(key) if isinstance(key, str) else key
            if name != key and (name in cleaned or name in value):
                name = f"{name} {len(cleaned) + 1}"
            cleaned[name] = self.json(item, labelled if key in _HOLDS_THE_VALUE else name_rule(str(key)) or inherited)
        return cleaned

    def _text(self, given: str) -> str:
        if len(given) < 6 or given in self._clean:
            return given
        text = given
        if text.lstrip()[:1] in ("{", "["):
            with suppress(ValueError, RecursionError):
                before = self.found.total()
                inner = self.json(json.loads(text))
                text = json.dumps(inner, ensure_ascii=False) if self.found.total() > before else text
        for kind, shape in _SHAPES:
            spans = [(*match.span(match.lastgroup or 0), kind) for match in shape.finditer(text)]
            text = self._replace(text, [span for span in spans if not text.startswith(_PLACEHOLDERS, span[0])])
        text = self._replace(text, list(_assignments(text)))
        if self._echo:
            text = self._echo.sub(lambda match: self._hide(match[0], self._known[match[0]]), text)
        if text == given:
            self._clean.add(text)
        return text

    def _replace(self, text: str, spans: list[tuple[int, int, str]]) -> str:
        pieces, done = [], 0
        for start, end, kind in spans:
            pieces += [text[done:start], self._hide(text[start:end], kind)]
            done = end
        return "".join([*pieces, text[done:]]) if spans else text

    def _hide(self, secret: str, kind: str) -> str:
        """One secret has one placeholder, so that a call still matches the result that it took a token from."""
        scheme = _SCHEME.match(secret)
        bare = secret[scheme.end() if scheme else 0 :].strip()
        kind = self._known.get(bare, kind)
        self.found[kind] += 1
        # A password that is an ordinary word or number cannot be told from one elsewhere.
        if 8 <= len(bare) <= 500 and not bare.isdigit() and (len(bare) >= 20 or not bare.isalpha()):
            self.seen.setdefault(bare, kind)
        return f"{scheme[0] if scheme else ''}[{kind}]"


def _assignments(text: str) -> Iterator[tuple[int, int, str]]:
    """As in a header, a URL, a shell, XML, or JSON that is cut short."""
    done = 0
    while match := _ASSIGNED.search(text, done):
        done = match.end()
        start = _NAME_START.search(text[max(0, match.start() - 40) : match.start()])
        name = (start[1] if start else "") + text[match.start() : match.start("how")]
        if not (rule := name_rule(name)) or not (value := _VALUE.match(text, done)):
            continue
        kind, sure = rule
        span = value.span("bare" if value["bare"] else "quoted")
        if name.lower().endswith("cookie") and (cookies := _COOKIES.match(text, done)):
            span = cookies.span()
        elif value["bare"] and match["how"].endswith(('":', '": ')):
            continue
        secret = text[slice(*span)]
        # In prose, a word follows a colon: "Password: must be changed".
        is_prose = value["bare"] and "=" not in match["how"] and secret.rstrip(".!?").isalpha() and len(secret) < 20
        if not is_prose and _is_secret(secret, sure):
            done = span[1]
            yield *span, kind
