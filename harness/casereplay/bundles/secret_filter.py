"""Removes secrets, internal addresses and this machine's paths from text, data and source code."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from ipaddress import ip_address

from casereplay.model.base import Json
from casereplay.privacy.secrets import json_without_secrets, text_without_secrets

_SOURCE_FILE = re.compile(r".*\.(pyi?|[cm]?[jt]sx?|java|kt|scala|go|rs|rb|php|cs|c|cc|cpp|h|hpp|swift|r|pl|lua)", re.I)
_STRING_OR_COMMENT = re.compile(
    r"""
    "{3}(?s:.*?)"{3} | '{3}(?s:.*?)'{3}                 # a string in triple quotes
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'         # a string on one line
    | `[^`]*`                                           # a template string
    | /\*(?s:.*?)\*/                                    # a block comment
    | (?:\#|//\ ).*                                     # a line comment
    """,
    re.VERBOSE,
)
_QUOTES = ('"""', "'''", '"', "'", "`")

# The next three patterns match the code just before a string, and tell what the string is for.
_CONTEXT_LENGTH = 80
_ASSIGNMENT = re.compile(
    r"""
    (?P<name>\w+)["'\]]*\s*         # A name or a key,
    (?::\s*\w+\s*)?                 # perhaps its type,
    (?:==?|:=?|=>)\s*b?\Z           # and an operator, as in `password: str = `.
    """,
    re.VERBOSE,
)
_LOOKUP_DEFAULT = re.compile(
    r"""
    (?:get|getenv|setdefault)\(\s*["'](?P<name>\w+)["']     # `os.environ.get("DB_PASSWORD"`,
    \s*,\s*(?:default\s*=\s*)?\Z                            # and then the place of its default.
    """,
    re.VERBOSE,
)
_AFTER_USER_NAME = re.compile(
    r"""
    (?:auth|login)\s*=?\s*\(\s*             # `auth=(` or `login(`,
    (?:"[^"]*"|'[^']*'|\w+)\s*,\s*\Z        # and then a user's name.
    """,
    re.IGNORECASE | re.VERBOSE,
)

_PRIVATE_HOST = re.compile(
    r"""
    (?<![\w.-])
    (?:[a-z0-9][a-z0-9-]{0,62}\.){1,8}      # The first labels of a host's name,
    (?:                                     # and then a private top-level domain,
        internal | intranet | intra | local | localdomain | corp | lan | private | svc | home\.arpa
        | (?:corp|internal|intranet)\.[a-z0-9-]+\.[a-z.]{2,6}       # or a private part of a public domain.
    )
    (?![\w(-]|\.\w)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LOOKS_LIKE_HOST = re.compile(r"[\d-]|\..*\.|\.(corp|lan|intranet|internal)$")
_HOST_WITHOUT_DOMAIN = re.compile(
    r"""
    (?<=[sp]://)(?!localhost\b)                     # After a scheme such as http://,
    [A-Za-z][A-Za-z0-9-]{2,62}(?=[:/\s"']|\Z)       # a name with no dot in it.
    """,
    re.VERBOSE,
)
_IP_ADDRESS = re.compile(
    r"""
    (?<![\w.-])(?<!==)(?<!ersion\ =\ ")             # Unless it is a package's version,
    \d{1,3}(?:\.\d{1,3}){3}(?![\w-]|\.\d)           # an IPv4 address;
    | \b[fF][cdeCDE][\da-fA-F]{2}:[\da-fA-F:]{2,}   # or a private IPv6 address.
    """,
    re.VERBOSE,
)
_HOME_FOLDER = r"(?:/home|/Users|[A-Za-z]:\\{1,2}Users)[/\\]{1,2}[\w.-]+"
_PRINTABLE_RUN = re.compile(rb"[ -~\n]{12,}")
_VARIABLE_OR_TEMPLATE = re.compile(r"[A-Z_]+|.*\{.*\}")
_MAX_PASSPHRASE_LENGTH = 80


def is_source_file(path: str) -> bool:
    return bool(_SOURCE_FILE.fullmatch(path))


def map_strings_and_comments(source: str, change: Callable[[str, str], str]) -> str:
    """Changes only a program's strings and comments. `change` is also given the name that a string is assigned to."""

    def change_match(match: re.Match[str]) -> str:
        quote = next((quote for quote in _QUOTES if match[0].startswith(quote)), None)
        if quote is None:
            return change(match[0], "")
        code_before = source[max(0, match.start() - _CONTEXT_LENGTH) : match.start()]
        text = match[0][len(quote) : -len(quote)]
        return quote + change(text, _find_name_of_string(code_before)) + quote

    return _STRING_OR_COMMENT.sub(change_match, source)


def _find_name_of_string(code_before: str) -> str:
    match = _LOOKUP_DEFAULT.search(code_before) or _ASSIGNMENT.search(code_before)
    if match:
        return match["name"]
    if _AFTER_USER_NAME.search(code_before):
        return "password"
    return ""


class SecretFilter:
    """Cleans texts, and counts what it removes by kind. The same internal host always gets the same replacement."""

    def __init__(self, folders: Iterable[str], secrets: Iterable[str]) -> None:
        """`folders` are this machine's. `secrets` are known from the environment, and are removed wherever they are."""
        self.counts: Counter[str] = Counter()
        self._path_pattern = _compile_path_pattern(folders)
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._host_replacements: dict[str, str] = {}

    def clean_file(self, path: str, text: str) -> str:
        """Cleans a file. In a program it leaves the code alone, where `api_key = key` and `self.internal` are names."""
        if is_source_file(path):
            return map_strings_and_comments(text, self.clean_text)
        return self.clean_text(text)

    def clean_text(self, text: str, name: str = "") -> str:
        """Cleans a text. Its `name`, such as "password", may show that the whole of it is a secret."""
        if name and _could_be_secret(text):
            _, cleaned = self.clean_json({name: text}).popitem()
            return str(cleaned)
        cleaned, counts = text_without_secrets(text)
        self.counts += counts
        return self._remove_local_values(cleaned)

    def clean_json(self, value: Json) -> Json:
        cleaned, counts = json_without_secrets(value)
        self.counts += counts
        return _map_texts(cleaned, self._remove_local_values)

    def has_secret(self, binary: bytes) -> bool:
        for run in _PRINTABLE_RUN.findall(binary):
            text = run.decode()
            _, counts = text_without_secrets(text)
            if counts or any(secret in text for secret in self._secrets):
                return True
        return False

    def _remove_local_values(self, text: str) -> str:
        """Replaces the known secrets, this machine's paths and internal addresses."""
        for secret in self._secrets:
            if secret in text:
                self.counts["secret"] += text.count(secret)
                text = text.replace(secret, "[secret]")
        text, path_count = self._path_pattern.subn("/redacted", text)
        if path_count:
            self.counts["path"] += path_count
        for start, end in sorted(_find_internal_addresses(text), reverse=True):
            self.counts["internal address"] += 1
            next_replacement = f"internal-{len(self._host_replacements) + 1}.invalid"
            replacement = self._host_replacements.setdefault(text[start:end].lower(), next_replacement)
            text = text[:start] + replacement + text[end:]
        return text


def _compile_path_pattern(folders: Iterable[str]) -> re.Pattern[str]:
    """Returns a pattern that matches any of these folders, longest first, or any user's home folder."""
    spellings = set()
    for folder in folders:
        spellings.add(folder)
        spellings.add(folder.replace("\\", "\\\\"))  # This is how a Windows path is written in a string.
    alternatives = [*map(re.escape, sorted(spellings, key=len, reverse=True)), _HOME_FOLDER]
    return re.compile(r"(?<![\w.])(?:" + "|".join(alternatives) + r")(?![\w-])")


def _could_be_secret(text: str) -> bool:
    """Returns False for a variable's name, a template, a label or a prompt, whatever it is assigned to."""
    is_one_word = len(text.split()) == 1
    is_passphrase = len(text) < _MAX_PASSPHRASE_LENGTH and bool(re.search(r"\d", text))
    return (is_one_word or is_passphrase) and not _VARIABLE_OR_TEMPLATE.fullmatch(text)


def _find_internal_addresses(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each private host name or IP address."""
    for match in _PRIVATE_HOST.finditer(text):
        # A name such as settings.local is as likely to be a file or a module, so more evidence is needed.
        follows_scheme_or_user = text.endswith(("//", "@"), 0, match.start())
        has_port = re.match(r":\d", text[match.end() : match.end() + 2])
        if follows_scheme_or_user or has_port or _LOOKS_LIKE_HOST.search(match[0]):
            yield match.span()
    for match in _HOST_WITHOUT_DOMAIN.finditer(text):
        yield match.span()
    for match in _IP_ADDRESS.finditer(text):
        try:
            address = ip_address(match[0])
        except ValueError:
            continue
        if not (address.is_global or address.is_loopback or match[0].startswith(("0.", "255."))):
            yield match.span()


def _map_texts(value: Json, change: Callable[[str], str]) -> Json:
    """Changes every text in a JSON value, including its keys."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): _map_texts(item, change) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [_map_texts(item, change) for item in value]
    return value
