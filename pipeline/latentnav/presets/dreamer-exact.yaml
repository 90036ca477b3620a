# Dreamer at the size of the thesis's models. It needs OpenGL, and 12 kB of memory per step.
based_on: thesis-a-exact
camera:
  colour: true
world_model:
  kind: dreamer
