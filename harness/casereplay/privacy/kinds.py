"""The kinds of personal data that `protect.in_text` can name."""

from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["emails", "phones", "cards", "accounts", "names"]
