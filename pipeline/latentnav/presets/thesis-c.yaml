# The thesis's model C: model A with a high-weight termination term in the actor's loss.
based_on: thesis-a
policy:
  termination_weights: [-1000, 1000]
