"""Synchronization of a recording's topics to the robot's clock.

A header stamp is the time of measurement, on the publisher's clock. An arrival time includes the
latency, and is on the recorder's clock. A reference sensor, which has both, relates the two clocks.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latentnav.utils.exceptions import FormatError

MAX_LEAD = 0.1  # s by which a sensor's latency may be below the first sensor's, on the same clock
MAX_LATENCY = 0.5  # s; a longer delay may be either latency or a clock offset
MIN_CLOCK_OFFSET = 5.0  # s; a longer delay is not latency
MAX_REORDERING = 0.5  # s by which a stamp may precede that of the previous message


class Timestamps(NamedTuple):
    """The times of one topic's messages, in s and in order of arrival."""

    topic: str
    arrivals: np.ndarray
    stamps: np.ndarray  # NaN where unset

    def drop_unstamped(self) -> Timestamps:
        is_stamped = ~np.isnan(self.stamps)
        return Timestamps(self.topic, self.arrivals[is_stamped], self.stamps[is_stamped])


class Clock:
    """The clock of a recording's reference sensor, or the recorder's if no sensor has stamps.

    Args:
        bag_name: For error messages.
        sensors: The candidates for the reference, the most trusted first.
        source: `--timestamps`: "header", "arrival", or None to decide for each topic.
    """

    def __init__(self, bag_name: str, sensors: Sequence[Timestamps], source: str | None) -> None:
        self._bag_name, self._source = bag_name, source
        self.unsynchronized_topics: list[str] = []  # those whose stamps were rejected
        self._reference: Timestamps | None = None
        stamped = (sensor.drop_unstamped() for sensor in sensors)
        if candidates := [
            sensor for sensor in stamped if _is_advancing(sensor) and not _find_rewinds(sensor).size
        ]:
            self._reference = candidates[0]
            # Of the sensors on that clock, the one with the lowest latency shifts arrivals least.
            delays = np.array(
                [np.median(self._compute_delays(candidate)) for candidate in candidates]
            )
            self._reference = candidates[np.where(delays < -MAX_LEAD, np.inf, delays).argmin()]

    def convert_arrivals(self, arrivals: np.ndarray) -> np.ndarray:
        """Return the recorder's times `arrivals` on this clock."""
        if (reference := self._reference) is None:
            return arrivals
        offsets = reference.stamps - reference.arrivals
        return arrivals + np.interp(arrivals, reference.arrivals, offsets)

    def compute_measurement_times(self, sensor: Timestamps) -> np.ndarray:
        """Return the sensor's stamps if they are on this clock, and otherwise its arrivals."""
        times = self.convert_arrivals(sensor.arrivals)
        stamped = sensor.drop_unstamped()
        if self._source == "arrival" or not stamped.stamps.size:
            return times
        if (rewinds := _find_rewinds(stamped)).size:
            index = rewinds[0]
            raise FormatError(
                f"{self._bag_name}: {sensor.topic} at {stamped.arrivals[index + 1]:.2f} s: the "
                f"header stamp goes back by {-np.diff(stamped.stamps)[index]:.2f} s; split the bag "
                "there, or pass --timestamps arrival if only the sensor's clock was reset"
            )
        if self._source != "header" and not self._is_synchronized(stamped):
            self.unsynchronized_topics.append(sensor.topic)
            return times
        return np.where(np.isnan(sensor.stamps), times, sensor.stamps)

    def _is_synchronized(self, sensor: Timestamps) -> bool:
        if self._reference is None or (len(sensor.stamps) > 1 and not _is_advancing(sensor)):
            return False
        low_delay, delay = np.percentile(self._compute_delays(sensor), (10, 50))
        if low_delay < -MAX_LEAD or delay > MIN_CLOCK_OFFSET:
            return False
        if delay > MAX_LATENCY:
            raise FormatError(
                f"{self._bag_name}: the stamps of {sensor.topic} lag {delay:.2f} s behind those of "
                f"{self._reference.topic}; pass --timestamps header if that is latency, or "
                "--timestamps arrival if their clocks differ"
            )
        return True

    def _compute_delays(self, sensor: Timestamps) -> np.ndarray:
        return self.convert_arrivals(sensor.arrivals) - sensor.stamps


def _is_advancing(sensor: Timestamps) -> bool:
    """Return whether the stamps advance. A simulator's coarse /clock repeats each a few times."""
    return len(sensor.stamps) > 1 and bool(np.mean(np.diff(sensor.stamps) > 0) > 0.05)


def _find_rewinds(sensor: Timestamps) -> np.ndarray:
    return np.flatnonzero(np.diff(sensor.stamps) < -MAX_REORDERING)
