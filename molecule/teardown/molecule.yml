---
# It takes down what the scenario `default` set up.
scenario:
  test_sequence: [prepare, check, converge, idempotence, verify]
