"""Takes secrets, internal addresses and this machine's paths out of text, data and source code."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from ipaddress import ip_address

from casereplay.model.base import Json
from casereplay.privacy.secrets import json_without_secrets, text_without_secrets

ADDRESS, PATH = "internal address", "path"
_SOURCE = re.compile(r".*\.(pyi?|[cm]?[jt]sx?|java|kt|scala|go|rs|rb|php|cs|c|cc|cpp|h|hpp|swift|r|pl|lua)", re.I)
_WORDS = re.compile(
    r'"""(?s:.*?)"""|'
    r"'''(?s:.*?)'''|"
    r'"(?:\\.|[^"\\\n])*"|'
    r"'(?:\\.|[^'\\\n])*'|`[^`]*`|/\*(?s:.*?)\*/|(?:#|// ).*"
)
_NAMED = re.compile(r"(\w+)[\"'\]]*\s*(?::\s*\w+\s*)?(?:==?|:=?|=>)\s*b?\Z")
_DEFAULT_OF = re.compile(r"(?:get|getenv|setdefault)\(\s*[\"'](\w+)[\"']\s*,\s*(?:default\s*=\s*)?\Z")
_AFTER_A_USER = re.compile(r"(?i)(?:auth|login)\s*=?\s*\(\s*(?:\"[^\"]*\"|'[^']*'|\w+)\s*,\s*\Z")
_PRIVATE_DOMAINS = r"internal|intranet|intra|local|localdomain|corp|lan|private|svc|home\.arpa"
_HOST = re.compile(
    rf"(?<![\w.-])(?:[a-z0-9][a-z0-9-]{{0,62}}\.){{1,8}}"
    rf"(?:(?:{_PRIVATE_DOMAINS})|(?:corp|internal|intranet)\.[a-z0-9-]+\.[a-z.]{{2,6}})"
    r"(?![\w(-]|\.\w)",
    re.IGNORECASE,
)
_BARE_HOST = re.compile(r"(?<=[sp]://)(?!localhost\b)[A-Za-z][A-Za-z0-9-]{2,62}(?=[:/\s\"']|\Z)")
_IP = re.compile(
    r"(?<![\w.-])(?<!==)(?<!ersion = \")\d{1,3}(?:\.\d{1,3}){3}(?![\w-]|\.\d)"
    r"|\b[fF][cdeCDE][\da-fA-F]{2}:[\da-fA-F:]{2,}"
)
_HOME = r"(?:/home|/Users|[A-Za-z]:\\{1,2}Users)[/\\]{1,2}[\w.-]+"


def is_source(path: str) -> bool:
    return bool(_SOURCE.fullmatch(path))


def in_words(source: str, change: Callable[[str, str], str]) -> str:
    """Changes a program's strings and comments alone. `change` is also given the name that a string is assigned to."""

    def one(found: re.Match[str]) -> str:
        before = source[max(0, found.start() - 80) : found.start()]
        named = _DEFAULT_OF.search(before) or _NAMED.search(before)
        name = named[1] if named else "password" * bool(_AFTER_A_USER.search(before))
        edge = 3 if found[0][:3] in ('"""', "'''") else int(found[0][0] in "\"'`")
        inner = found[0][edge : len(found[0]) - edge]
        return found[0][:edge] + change(inner, name if edge else "") + found[0][:edge]

    return _WORDS.sub(one, source)


class SecretFilter:
    def __init__(self, folders: Iterable[str], secrets: Iterable[str]) -> None:
        """`secrets` are known from the environment, and go wherever they stand."""
        self.counts: Counter[str] = Counter()
        own = sorted({form for folder in folders for form in (folder, folder.replace("\\", "\\\\"))}, key=len)
        self._paths = re.compile(r"(?<![\w.])(?:" + "|".join([*map(re.escape, own[::-1]), _HOME]) + r")(?![\w-])")
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._hosts: dict[str, str] = {}

    def file(self, path: str, text: str) -> str:
        """In a program, `api_key = key` names a variable, and `self.internal` no host."""
        return in_words(text, self.text) if is_source(path) else self.text(text)

    def text(self, text: str, name: str = "") -> str:
        # Several words with no digit are a label or a prompt, whatever they are assigned to.
        may_be_one = len(text.split()) == 1 or (len(text) < 80 and re.search(r"\d", text))
        if name and may_be_one and not re.fullmatch(r"[A-Z_]+|.*\{.*\}", text):
            return str(self.json({name: text}).popitem()[1])
        cleaned, found = text_without_secrets(text)
        self.counts += found
        return self._rest(cleaned)

    def json(self, value: Json) -> Json:
        cleaned, found = json_without_secrets(value)
        self.counts += found
        return _each_text(cleaned, self._rest)

    def secrets_in(self, binary: bytes) -> bool:
        runs = (run.decode() for run in re.findall(rb"[ -~\n]{12,}", binary))
        return any(text_without_secrets(run)[1] or any(secret in run for secret in self._secrets) for run in runs)

    def _rest(self, text: str) -> str:
        for secret in (secret for secret in self._secrets if secret in text):
            self.counts["secret"] += text.count(secret)
            text = text.replace(secret, "[secret]")
        text, paths = self._paths.subn("/redacted", text)
        self.counts += Counter({PATH: paths})
        for start, end in sorted(_addresses(text), reverse=True):
            self.counts[ADDRESS] += 1
            host = self._hosts.setdefault(text[start:end].lower(), f"internal-{len(self._hosts) + 1}.invalid")
            text = text[:start] + host + text[end:]
        return text


def _addresses(text: str) -> Iterator[tuple[int, int]]:
    for found in _HOST.finditer(text):
        # settings.local is as likely a file or a module.
        is_placed = text[: found.start()].endswith(("//", "@")) or re.match(r":\d", text[found.end() :][:2])
        if is_placed or re.search(r"[\d-]|\..*\.|\.(corp|lan|intranet|internal)$", found[0]):
            yield found.span()
    yield from (found.span() for found in _BARE_HOST.finditer(text))
    for found in _IP.finditer(text):
        try:
            address = ip_address(found[0])
        except ValueError:
            continue
        if not (address.is_global or address.is_loopback or found[0].startswith(("0.", "255."))):
            yield found.span()


def _each_text(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {change(key): _each_text(item, change) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
