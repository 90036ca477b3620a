import cv2
import pytest

from helpers.rendered_floor import CAMERA, MAPPING_POSES, render_floor_image
from latentnav.floor.camera import FloorCamera
from latentnav.floor.mapping import build_map
from latentnav.floor.shots import Pose, Shot

cv2.setNumThreads(1)  # the other cores belong to other test workers


@pytest.fixture(scope="session")
def camera():
    return FloorCamera(**CAMERA)


@pytest.fixture(scope="session")
def mapping_shots():
    return [
        Shot(render_floor_image(pose, seed=i), Pose(*pose)) for i, pose in enumerate(MAPPING_POSES)
    ]


@pytest.fixture(scope="session")
def landmarks(camera, mapping_shots):
    return build_map(camera, mapping_shots)
