import math

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from helpers.builders import make_box, make_cylinder
from latentnav.task.scenes.geometry import (
    compute_obstacle_distance,
    compute_path_length,
    find_shortest_path,
    pack_obstacles,
)

START, GOAL = (0.0, 0.0), (4.0, -1.0)


@pytest.mark.parametrize(
    ("obstacles", "expected_distance"),
    [
        ([], math.inf),
        ([make_cylinder(3, 4, radius=1)], 4),
        ([make_cylinder(0.1, 0), make_box(5, 0)], 0),
        ([make_box(0.1, 0)], 0),
        ([make_box(4, 6, (2, 4, 1))], 5),
        ([make_box(3, 3, (2, 0.2, 1), yaw=math.pi / 4)], math.sqrt(18) - 1),
        ([make_box(3, 3, (2, 0.2, 1), yaw=-math.pi / 4)], math.sqrt(18) - 0.1),
        ([make_box(9, 0), make_cylinder(0, -2, radius=0.5), make_box(0, 7)], 1.5),
    ],
)
def test_compute_obstacle_distance_measures_to_nearest_surface(obstacles, expected_distance):
    assert compute_obstacle_distance(pack_obstacles(obstacles), *START) == pytest.approx(
        expected_distance
    )


@pytest.mark.parametrize(("time", "expected_position"), [(0, (1, 2)), (15, (2, 4)), (99, (3, 6))])
def test_pack_obstacles_interpolates_and_clamps_path(time, expected_position):
    [solid] = pack_obstacles([make_cylinder(9, 9, path=[(10, 1, 2), (20, 3, 6)])], time)
    assert (solid["x"], solid["y"]) == expected_position


@pytest.mark.parametrize("seed", range(4))
def test_find_shortest_path_matches_dijkstra(seed):
    centers = np.random.default_rng(seed).uniform((1.1, -3), (2.9, 2), (7, 2))
    nodes = np.mgrid[-10:51, -45:36].reshape(2, -1).T / 10
    free_nodes = KDTree(nodes[KDTree(centers).query(nodes)[0] >= 0.6 + 0.4])
    a, b = free_nodes.query_pairs(0.15, output_type="ndarray").T
    edge_lengths = np.linalg.norm(free_nodes.data[a] - free_nodes.data[b], axis=1)
    start_index, goal_index = free_nodes.query([START, GOAL])[1]
    graph = coo_array((edge_lengths, (a, b)), shape=(free_nodes.n, free_nodes.n))

    solids = pack_obstacles([make_cylinder(x, y, radius=0.6) for x, y in centers.tolist()])
    path = find_shortest_path(solids, START, GOAL, 0.4)
    assert compute_path_length(path) == pytest.approx(
        dijkstra(graph, False, start_index)[goal_index]
    )
    assert path[[0, -1]] == pytest.approx(np.array([START, GOAL]))


@pytest.mark.parametrize(
    "obstacle", [make_box(2, 0, (0.1, 99, 1)), make_cylinder(4.45, -1, radius=0.1)]
)
def test_find_shortest_path_returns_empty_path_for_unreachable_goal(obstacle):
    assert (
        compute_path_length(find_shortest_path(pack_obstacles([obstacle]), START, GOAL, 0.4))
        == math.inf
    )
