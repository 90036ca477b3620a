"""A camera file that passes 64×64 mono8 masks from the training camera through unchanged."""

import json
import math


def write_camera_file(path, manifest):
    camera = manifest["camera"]
    focal_length = 32 / math.tan(camera["fov"] / 2)
    camera_matrix = [focal_length, 0, 31.5, 0, focal_length, 31.5, 0, 0, 1]
    config = {
        "calibration": {"width": 64, "height": 64, "k": camera_matrix},
        "mounting": {"position": camera["position"], "pitch": camera["pitch"]},
        "obstacles": {"method": "mask"},
        "speckle": 0,
    }
    path.write_text(json.dumps(config))
    return path
