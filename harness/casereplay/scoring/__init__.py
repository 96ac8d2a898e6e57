"""Works out verdicts from stored trials, scenes, answer keys and a policy. Nothing here calls an agent.

To follow one case to the verdict, read these modules in order:

1. `case_scorer` puts each gate in `gates` to the case, and makes the case's row.
2. `scorecard` gathers the rows of all the cases into the run's evidence.
3. `gate_results` and `verdicts` turn the rows into each gate's bound and verdict.
4. `run_verdict` combines those with `pass_conditions`, the incidents and the `concerns`.
"""
