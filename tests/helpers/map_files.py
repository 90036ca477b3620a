"""Builders of small ROS maps and Gazebo worlds."""

import numpy as np
from PIL import Image


def write_ros_map(directory, pixels, image="map.pgm", **settings):
    Image.fromarray(np.array(pixels, np.uint8)).save(directory / image)
    defaults = {"resolution": 1, "origin": [0, 0, 0], "negate": 0}
    keys = {"image": image, "occupied_thresh": 0.65, "free_thresh": 0.196} | defaults | settings
    (directory / "map.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
    return directory / "map.yaml"


BOX = "<box><size>2 1 0.5</size></box>"
CYLINDER = "<cylinder><radius>0.2</radius><length>1</length></cylinder>"


def make_model_xml(shape=BOX, pose="0 0 0.25 0 0 0", name="thing", link="", collision="", style=""):
    return (
        f"<model name='{name}'><pose {style}>{pose}</pose><link name='link'><pose>{link}</pose>"
        f"<collision><pose>{collision}</pose><geometry>{shape}</geometry></collision>"
        "</link></model>"
    )


def write_world_file(directory, *contents, name="room.world"):
    (directory / name).write_text(f"<sdf><world>{''.join(contents)}</world></sdf>")
    return directory / name


def make_include_xml(uri, contents="", attributes=""):
    return f"<include {attributes}><uri>{uri}</uri>{contents}</include>"


def make_mesh_xml(uri, contents=""):
    return f"<mesh><uri>{uri}</uri>{contents}</mesh>"


def write_model_directory(directory, model_xml):
    directory.mkdir(parents=True)
    (directory / "model.config").write_text("<model><sdf version='1.7'>model.sdf</sdf></model>")
    (directory / "model.sdf").write_text(f"<sdf>{model_xml}</sdf>")
    return directory
