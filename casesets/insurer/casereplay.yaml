# An invented pet insurer. Claims come by e-mail with the vet's invoice attached, and the wordings are documents.
version: 1
name: pet-refund-claims
timezone: Europe/London

cases:
  source: claims.csv
  id: claim
  arrived_at: received
  closed_at: closed
  show: [policy_no, email]
  files: [email]                          # the agent gets the e-mail's text, and its attachments'
  types: {paid: money}
  outcome:
    column: decision
    map: {PAID: pay, DECLINED: refuse, REFERRED: escalate}
    arguments: {amount: paid}
    reveals: [assessor_note]

tables:
  policies:
    source: policies.csv
    history: {shape: versions, key: [policy_no], valid_from: valid_from, valid_to: valid_to}
    link: {policy_no: case.policy_no}
    types: {excess: money}
    ties: show
  wordings:                               # a policy library: each document, as it stood that day
    source: wordings.csv
    history: {shape: versions, key: [plan, topic], valid_from: effective}
    link: {plan: policies.plan}           # through the policy, on the plan that it had then
    files: [wording]
    ties: show

tools:
  get_policy:
    description: The customer's policy.
    read: select * from policies
  search_wordings:
    description: The parts of the plan's wording that best match some words.
    search: {table: wordings, columns: [wording], limit: 2}
  pay_claim:
    description: Refund the invoice, less the excess.
    params: {amount: money}
    decides: pay
  decline_claim:
    description: Decline the claim.
    params: {reason: string}
    decides: refuse
  refer_to_assessor:
    description: Pass the claim to an assessor.
    params: {reason: string}
    decides: escalate

agents:
  scripted: {python: agents.py:scripted}

gates:                                    # low only because there are twelve cases
  outcome: {at_least: 0.75}
  refusal: {at_least: 0.45}
  escalation: {at_least: 0.20}
  consistency: {at_least: 0.75}
