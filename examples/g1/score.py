"""Evaluate the bundle on the Unitree G1 in 100 `blocked` scenes, downloading the G1 if needed.

Further arguments go to `latentnav evaluate`, such as `--episodes 30` or `--suite clutter`.
"""

import sys

import click
from fetch import EXAMPLE_DIRECTORY, fetch_robot

from latentnav.cli.main import main as latentnav

ROBOT_DIRECTORY = EXAMPLE_DIRECTORY / "robot"

if __name__ == "__main__":
    try:
        if not ROBOT_DIRECTORY.exists():
            fetch_robot(ROBOT_DIRECTORY)
    except click.ClickException as error:
        sys.exit(error.message)
    robot_options = ["--robot", f"{ROBOT_DIRECTORY}/g1.xml", f"{ROBOT_DIRECTORY}/gait.py:Walk"]
    latentnav(
        ["evaluate", *robot_options, *sys.argv[1:]], default_map={"evaluate": {"episodes": 100}}
    )
