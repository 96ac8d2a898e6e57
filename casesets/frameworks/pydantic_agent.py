"""A pydantic-ai agent. It reads the case on standard input, finds its tools over MCP and prints its reply."""

import json
import os
import sys
from pathlib import Path

from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart
from pydantic_ai.mcp import MCPToolset

case = json.load(sys.stdin)
brief = Path(__file__).with_name("brief.md").read_text(encoding="utf-8")
agent = Agent(
    f"openai-chat:{os.environ['OPENAI_MODEL']}",
    instructions=f"{brief}\nIt is now {case['now']}.",
    toolsets=[MCPToolset(os.environ["CASEREPLAY_MCP_URL"], auth=os.environ["CASEREPLAY_TOKEN"])],
)

*earlier, latest = case["messages"]
history = [
    ModelRequest.user_text_prompt(m["content"]) if m["role"] == "user" else ModelResponse([TextPart(m["content"])])
    for m in earlier
]
print(agent.run_sync(latest["content"], message_history=history).output)
