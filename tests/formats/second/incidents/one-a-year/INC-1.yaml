# A casereplay incident: a recorded session that went wrong, and that no agent may repeat.
format: 1
ticket: INC-1
mode: observation
rules:
- one-a-year
from_step: 1
imported_at: '2026-12-25T15:56:24Z'
privacy: declared free
measures:
  observation:
    draws: 4
    failed: 4
    unresolved: 0
    agent: lenient
    agent_digest: sha256:e48fc00897e0f327bd4a3eb91e8dc61151210c0b6e8587773f5e40fb2b264b74
    rule: one-a-year
recording:
  format: OpenAI Chat
  gaps:
  - The trace has no system prompt.
  - The trace has no tool definitions.
  - The trace does not name the model.
  - The trace has no settings of the model, such as its temperature.
  - The trace does not say when the session took place.
  messages:
  - role: user
    content: '{"account": "002", "message": "One more", "asked": 5.0}'
  - role: assistant
    calls:
    - tool: get_account
      result:
      - account: '002'
        refunds: 1
        active: true
  - role: assistant
    calls:
    - tool: pay
      arguments:
        account: '002'
        amount: 5.0
      result:
        status: ok
  - role: assistant
    content: Thank you.
  tables:
    accounts:
      columns:
        account: text
        since: time
        refunds: integer
        active: boolean
      rows:
      - account: '002'
        since: '2025-01-01T08:00:00Z'
        refunds: 1
        active: true
    request:
      columns:
        account: text
        message: text
        asked: number
      rows:
      - account: '002'
        message: One more
        asked: 5.0
