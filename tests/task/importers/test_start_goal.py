import math
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.builders import make_box
from latentnav.task.importers.start_goal import DEFAULT_CLEARANCE, create_route, sample_routes
from latentnav.task.importers.types import Layout, SamplingArea
from latentnav.utils.exceptions import ConfigError

# A wall along x = 0 divides the sampling area. Every path around it leaves the area.
DIVIDED_LAYOUT = Layout(
    Path("halves"),
    (make_box(0, 0, (0.2, 12, 1)),),
    SamplingArea(np.zeros(3), np.array([-6, -6]), np.array([6, 6])),
)


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_sample_routes_respects_distance_clearance_and_area(seed):
    routes = sample_routes(
        DIVIDED_LAYOUT, np.random.default_rng(seed), (4, 10), DEFAULT_CLEARANCE, None
    )
    first, second = islice(routes, 2)
    for start, goal, time_limit in (first, second):
        assert 4 <= math.dist(start[:2], goal) <= min(10, 0.2 * time_limit)
        assert start[0] * goal[0] > 0
        assert abs(start[0]) >= 1.1
        assert abs(goal[0]) >= 0.9


def test_sample_routes_limits_path_length_by_time_limit():
    routes = sample_routes(DIVIDED_LAYOUT, np.random.default_rng(0), (4, 10), DEFAULT_CLEARANCE, 30)
    assert 4 <= max(math.dist(start[:2], goal) for start, goal, _ in islice(routes, 5)) <= 6


def test_create_route_derives_time_limit_from_shortest_path():
    # The path around the wall is at least 2 * hypot(2, 6.25) = 13.1 m, at 7.5 s per meter.
    assert 98 < create_route(DIVIDED_LAYOUT, (-2, 0, 0), (2, 0), None).time_limit < 110


@pytest.mark.parametrize(
    ("start", "goal", "cause"),
    [(0.3, 2, "move --start"), (2, 0, "move --goal"), (2, 0.2, "no path"), (2, 900, "no path")],
)
def test_create_route_rejects_blocked_or_unreachable_endpoints(start, goal, cause):
    with pytest.raises(ConfigError, match=cause):
        create_route(DIVIDED_LAYOUT, (start, 0, 0), (goal, 0), None)
