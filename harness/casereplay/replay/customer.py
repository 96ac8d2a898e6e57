"""Defines where the customer's follow-up messages come from."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from casereplay.model.scene import Scene


class ConversationTurn(NamedTuple):
    """A reply from the agent, and what the customer wrote next."""

    reply: str
    follow_up: str


class Customer(Protocol):
    """The other side of one trial's conversation. Like the agent, it is never given an answer key."""

    def follow_up(self, earlier: Sequence[ConversationTurn], reply: str) -> str | None:
        """Returns the customer's answer to the agent's latest reply, or None to end the conversation."""


class RecordedCustomer(Customer):
    """Sends the follow-ups that the real customer sent, in order, whatever the agent replies."""

    def __init__(self, scene: Scene) -> None:
        self._follow_ups = scene.follow_ups

    def follow_up(self, earlier: Sequence[ConversationTurn], reply: str) -> str | None:
        if len(earlier) < len(self._follow_ups):
            return self._follow_ups[len(earlier)]
        return None
