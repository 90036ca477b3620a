# Model B as in the thesis's appendix B.
based_on: thesis-a-exact
policy:
  termination_weights: [-200, 125]
