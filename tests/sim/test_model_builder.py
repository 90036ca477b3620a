import mujoco
import pytest

from helpers.builders import CAMERA, make_scene
from latentnav.sim.model_builder import build_scene_spec
from latentnav.sim.simulator import Simulator


def test_biped_has_nominal_mass_and_height():
    model = build_scene_spec(make_scene()).compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    foot = model.body("left_foot").geomadr[0]
    sole_height = data.geom_xpos[foot, 2] - model.geom_size[foot, 2]
    head_top_height = data.geom("head").xpos[2] + model.geom("head").size[0]
    assert (model.body_mass.sum(), sole_height, head_top_height) == pytest.approx(
        (19, 0, 1.35), abs=1e-9
    )


def test_biped_free_falls_without_floor_contact():
    simulator = Simulator(make_scene(), CAMERA)
    model, data = simulator.model, simulator.data
    model.geom("floor").contype = 0
    mujoco.mj_forward(model, data)
    height = data.subtree_com[1, 2]
    for _ in range(4):
        simulator.step([0.3, 0, 0])
    assert height - data.subtree_com[1, 2] == pytest.approx(9.81 / 2, rel=0.03)
    assert (model.jnt_type[0], model.neq, model.nu) == (mujoco.mjtJoint.mjJNT_FREE, 0, 12)
    for force in (data.xfrc_applied, data.qfrc_applied, data.qfrc_passive[:6]):
        assert not force.any()
