# An invented service desk, exported as today's tickets and a log of changes to their fields.
version: 1
name: ticket-routing
timezone: Europe/London
data_protection: invented

cases:
  source: tickets.csv
  id: number
  arrived_at: opened_at
  closed_at: resolved_at
  show: [service, summary]
  outcome:
    column: resolved_by_team
    reveals: [work_notes]

tables:
  tickets:                                # the service's earlier tickets, with every later change undone
    source: tickets.csv
    history:
      shape: changes
      key: [number]
      created_at: opened_at
      log: {source: ticket_changes.csv, at: changed_at, field: field, old: old_value}
      tracked: [state, team]
      constant: [service, summary]        # any other column is today's, and is hidden
    link: {service: case.service}
    within: 60d

tools:
  recent_tickets:
    description: The service's tickets of the last 60 days, the newest first.
    read: select * from tickets order by opened_at desc
  assign:
    description: Send the ticket to the team that should resolve it.
    params:
      team: {type: string, enum: [Finance systems, Messaging, Networks, Security]}
    decides: {param: team}

agents:
  scripted: {python: agents.py:scripted}

gates:                                    # low only because there are twelve cases
  outcome: {at_least: 0.60}
  consistency: {at_least: 0.75}
