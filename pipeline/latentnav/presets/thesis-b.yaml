# The thesis's model B: model A with a low-weight termination term in the actor's loss.
based_on: thesis-a
policy:
  termination_weights: [-200, 125]
