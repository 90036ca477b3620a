# The thesis's baseline: Dreamer on RGB images only, small enough for two cores. It needs OpenGL.
based_on: thesis-a
camera:
  colour: true
collect:
  episodes: 200
world_model:
  kind: dreamer
  batch_size: 16
later_rounds:
  episodes: 80
