flow_id: loan_payout
description: Checks and scores a loan, and pays it out. A large one waits for a person.
input_schema: loan_request_v1

nodes:
  - node_id: rules
    agent_type: loan_rules
  - node_id: report
    agent_type: credit_bureau
    retry: retry(3, 200)
    input_mapping:
      applicant: $.input.applicant
  - node_id: score
    agent_type: loan_scorer
    input_mapping:
      missed_payments: $.report.output.missed_payments

  # The approval rests on the fields of the context that are read here. A change to either voids it.
  - node_id: payout
    agent_type: treasury
    input_mapping:
      to: $.context.applicant
      amount: $.context.amount
    approval:
      when: $.context.amount > 10000
      description: Pay out a loan of more than 10,000
      timeout_seconds: 3600

edges:
  - {from: rules, to: report, when: $.rules.output.passed}
  - {from: report, to: score}
  # The checks saw the run's input. A request that has changed since then is not paid.
  - from: score
    to: payout
    when: >-
      $.score.output.risk == "LOW" and
      $.context.amount == $.input.amount and $.context.applicant == $.input.applicant

result_mapping:
  paid: {expr: "default($.payout.output.paid, 0)"}
