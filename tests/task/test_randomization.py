import numpy as np
import pytest

from helpers.builders import make_scene
from latentnav.task.randomization import (
    GaitRandomizationConfig,
    Perturbations,
    SensorRandomizationConfig,
)
from latentnav.task.scenes.schema import Scene
from latentnav.task.scenes.suites import generate_scene
from latentnav.utils.exceptions import ConfigError

MAGNITUDES = {
    "tilt_noise": 0.01,
    "goal_noise": 0.1,
    "camera_pitch": 0.02,
    "camera_shift": 0.03,
    "speckle": 0.004,
    "holes": 0.05,
    "dropped_frames": 0.2,
}


def test_sample_perturbations_matches_probability_and_magnitudes():
    config = SensorRandomizationConfig(share=0.3, **MAGNITUDES)
    samples = list(filter(None, map(config.sample_perturbations, range(1000))))
    assert len(samples) == pytest.approx(300, abs=40)
    for name, magnitude in MAGNITUDES.items():
        values = np.array([getattr(sample, name) for sample in samples])
        minimum = -magnitude if name.startswith("camera") else 0
        assert (values.min(), values.max()) == pytest.approx(
            (minimum, magnitude), abs=magnitude / 20
        )


def test_gait_config_rejects_descending_gain_range():
    ranges = {"forward_gain": [1.1, 0.9], "left_gain": [1, 1], "turn_gain": [1, 1]}
    other_fields = dict.fromkeys(("share", "lag", "latency", "drift", "turn_drift"), 0)
    with pytest.raises(ConfigError, match=r"forward_gain: .*1.1.*0.9"):
        GaitRandomizationConfig.parse(ranges | other_fields, "params.yaml")


def test_scene_serializes_perturbations_only_if_present():
    perturbed_scene = make_scene(flaws=Perturbations(lag=0.5))
    assert Scene.model_validate_json(perturbed_scene.model_dump_json()) == perturbed_scene
    assert "flaws" not in make_scene().model_dump_json()


def test_rough_suite_is_blocked_suite_with_perturbations():
    rough, blocked = generate_scene("rough", 5, "a"), generate_scene("blocked", 5, "a")
    assert rough.model_copy(update={"flaws": None}) == blocked
