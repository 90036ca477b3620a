"""Simplify holosoma's MJCF model of the G1, so that it simulates faster."""

import json

import mujoco
import onnx

TIMESTEP = 0.005  # s; at 0.01 the gait differs measurably from that at the original 0.002
SOLE_EDGE_GEOMS = ("foot2", "foot6")  # of the seven capsules under each foot


def simplify_model(mjcf: str, policy: bytes) -> str:
    """Return the simplified MJCF. `policy` is the ONNX model, whose metadata has the PD gains."""
    spec = mujoco.MjSpec.from_string(mjcf)
    _remove_visuals_and_sensors(spec)
    _prune_contacts(spec)
    _configure_position_servos(spec, onnx.load_from_string(policy))
    spec.option.timestep = TIMESTEP
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    spec.compile()
    return spec.to_xml()


def _remove_visuals_and_sensors(spec: mujoco.MjSpec) -> None:
    """Remove what physics does not use: inertias are explicit, and the gait reads no sensor."""
    visual_geoms = [geom for geom in spec.geoms if not geom.contype]
    for element in (*visual_geoms, *spec.meshes, *spec.sensors):
        spec.delete(element)
    for geom in spec.geoms:
        geom.rgba = (0.75, 0.75, 0.78, 1)


def _prune_contacts(spec: mujoco.MjSpec) -> None:
    """Keep only the sole edges' floor contacts. latentnav adds obstacle contacts to every geom."""
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0
    for pair in list(spec.pairs):
        if pair.name.split("_")[1] not in SOLE_EDGE_GEOMS:
            spec.delete(pair)


def _configure_position_servos(spec: mujoco.MjSpec, policy: onnx.ModelProto) -> None:
    """Make each motor the position servo that the policy expects, so that its loop runs in C."""
    metadata = {entry.key: json.loads(entry.value) for entry in policy.metadata_props}
    for name, kp, kd in zip(metadata["dof_names"], metadata["kp"], metadata["kd"], strict=True):
        servo = spec.actuator(name)
        servo.forcerange, servo.ctrlrange = servo.ctrlrange.copy(), (0, 0)
        servo.set_to_position(kp=kp, kv=kd)
