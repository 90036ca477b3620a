"""The watchdog's stop ramp on the MuJoCo biped."""

import pytest
from benchmarks.stopping import DIRECTIONS, measure_stop

# These run at more gait phases: longitudinal motion is the fastest, and lateral the least stable.
CRITICAL_DIRECTIONS = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)]


@pytest.mark.parametrize("direction", DIRECTIONS, ids=str)
@pytest.mark.slow
def test_biped_stops_from_full_speed_within_30_cm_without_falling(direction):
    for seed in range(12 if direction in CRITICAL_DIRECTIONS else 2):
        result = measure_stop(direction, seed)
        assert result.from_decision < 0.3
        assert result.tilt < 0.15
        assert result.drift < 0.05
