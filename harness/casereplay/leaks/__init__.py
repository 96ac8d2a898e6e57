"""This package audits what a study shows to an agent. Start reading at `checks`, which runs the checks for leaks.

- `outcomes`, `follow_ups`, `later_times` and `backfill` each look for one kind of leak.
- `screen` looks for anything else that predicts the outcome. It lists what is shown (`shown_values`), tries each value
  alone (`forms`) and with another (`pairs`) in simple models (`predictors`), and asks when the value was written
  (`write_times`).
- `gaps`, `personal_data` and `trivial_agents` give the parts of the audit that are not about leaks.
- `explanations` says why one scene holds what it does.
- `shown_tables` and `column_names` are shared by the checks.
"""
