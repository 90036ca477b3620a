"""A custom robot for tests: a disc that slides at the commanded velocity."""

from pathlib import Path

from latentnav.sim.robot import Robot

RADIUS, HEIGHT = 0.2, 0.3
VELOCITY_PER_COMMAND = (0.46, 0.19, 0.77)

PUCK = f"""
<body name="puck" pos="0 0 {HEIGHT / 2}">
  <freejoint name="base"/>
  <site name="middle"/>
  <geom name="hull" type="cylinder" size="{RADIUS} {HEIGHT / 2}" mass="5" condim="1" priority="1"/>
</body>"""

DRIVE = """
<actuator>
  <motor site="middle" gear="1 0 0 0 0 0"/>
  <motor site="middle" gear="0 1 0 0 0 0"/>
  <motor site="middle" gear="0 0 0 0 0 1"/>
</actuator>"""

GAIT = f"""import numpy as np


class Slide:
    def __init__(self, model, data, seed):
        self.data, self.base = data, data.joint("base")

    def control(self, command):
        axes = self.data.body("puck").xmat.reshape(3, 3)
        velocity = np.append((self.base.qvel[:3] @ axes)[:2], self.base.qvel[5])
        self.data.ctrl = (command * {VELOCITY_PER_COMMAND} - velocity) * (100, 100, 2)
"""


def make_puck_mjcf(head="", before="", puck=PUCK, tail="", timestep=0.01):
    option = f'<option timestep="{timestep}"/>'
    return f"<mujoco>{option}{head}<worldbody>{before}{puck}</worldbody>{DRIVE}{tail}</mujoco>"


def write_puck(directory: Path, xml=None, gait=GAIT):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "puck.xml").write_text(xml or make_puck_mjcf())
    (directory / "gait.py").write_text(gait)
    return Robot.from_names("puck.xml", "gait.py:Slide", directory)
