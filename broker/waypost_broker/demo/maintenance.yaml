flow_id: maintenance
description: Sets a machine's alert level from its vibration, its temperature and its latest repairs.
input_schema: sensor_readings_v1

nodes:
  # No edge leads to these two, so they start together.
  - node_id: vibration
    agent_type: vibration_analysis
  - node_id: temperature
    agent_type: temperature_trend

  # A join: it waits for both, and is skipped unless both signals have fired.
  - node_id: work_orders
    agent_type: work_order_lookup
    when: $.vibration.output.abnormal and $.temperature.output.spiked
    input_mapping:
      machine: $.input.machine
      latest: 3

  # With no agent, its output is its input. Of the conditions that hold, the highest priority wins.
  - node_id: alert
    input_mapping:
      machine: $.input.machine
      level: none
    conditions:
      - when: $.vibration.output.abnormal or $.temperature.output.spiked
        priority: 1
        then: {input_mapping: {level: watch}}
      - when: exists($.work_orders.output)
        priority: 2
        then: {input_mapping: {level: warning}}
      - when: >-
          exists($.work_orders.output) and
          matches($.work_orders.output.summaries, "(?i)bearings? replace|replaced.*bearing|轴承更换")
        priority: 3
        then: {input_mapping: {level: critical}}

edges:
  - {from: vibration, to: work_orders}
  - {from: temperature, to: work_orders}
  - {from: work_orders, to: alert}
  # These two reach the alert even when the look-up is skipped.
  - {from: vibration, to: alert}
  - {from: temperature, to: alert}

result_mapping: $.alert.output
