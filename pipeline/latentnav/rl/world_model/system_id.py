"""System identification: fit a command response model to the odometry of imported stores.

The model has a gain, a drift and a lag for each command axis, relative to the simulated gait. All
imported robot logs must agree on it, because a policy is trained for one robot.
"""

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import least_squares

from latentnav.data.store import Store
from latentnav.task.command_response import (
    COMMAND_AXES,
    MIN_RESPONSE_GAIN,
    AxisResponse,
    CommandResponse,
)
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.utils.exceptions import UserError

SETTLING_STEPS = 4  # in which a gait starts up, and what was commanded earlier still tells
SPAN = 6  # steps over which motion is averaged: about two strides, so that the sway cancels


class OdometryLog(NamedTuple):
    """The (T, 3) commands and per-step odometry of concatenated episodes."""

    command: np.ndarray
    motion: np.ndarray
    lengths: np.ndarray  # in frames
    spans: np.ndarray  # (N, SPAN) rows of walking with no known contact so far

    @classmethod
    def from_stores(cls, stores: Sequence[Store]) -> Self:
        """Concatenate the episodes of `stores`, which must have the `motion` field."""

        def column(name: str) -> np.ndarray:
            return np.concatenate(
                [rows for store in stores for rows in store.iter_filled_blocks(name)]
            )

        lengths, contact = column("episodes/steps") + 1, column("frames/contact")
        ends = []
        for start, length in zip(np.cumsum(lengths) - lengths, lengths, strict=True):
            free = np.flatnonzero(contact[start : start + length].cumsum() == 0)
            ends.append(start + free[SETTLING_STEPS + SPAN :])
        spans = np.concatenate(ends)[:, None] - np.arange(SPAN)
        command, motion = (column(f"frames/{name}").astype(float) for name in ("command", "motion"))
        return cls(command, motion, lengths, spans)

    def average_over_spans(self, values: np.ndarray) -> np.ndarray:
        """Return the (N, ...) mean of (T, ...) per-frame `values` over each span."""
        means: np.ndarray = values[self.spans].mean(1)
        return means


# An axis is exercised if it is commanded so strongly for so long in all.
MIN_EXCITATION_COMMAND, MIN_EXCITATION_SECONDS = 0.1, 10.0
LONGEST_LAG = 5.0  # s
OUTLIER = 0.05  # gait units; a log does not mark the bumps and slips that such errors come from
# Gain, drift and lag. A weak pull towards the nominal gait settles what a log leaves open:
# under one constant command, a drift cannot be told from a gain.
NOMINAL, PULL = np.array([1.0, 0.0, 0.0]), np.array([0.02, 1.0, 0.02])


class NominalGaitModel:
    """A linear regression of the simulated gait's motion on features of its commands."""

    def __init__(self, simulated: OdometryLog) -> None:
        terms, motion = (
            _terms(simulated, simulated.command),
            simulated.average_over_spans(simulated.motion),
        )
        self._weights = np.linalg.lstsq(terms, motion, rcond=None)[0]

    def compute_residuals(self, log: OdometryLog, response: CommandResponse) -> np.ndarray:
        """Return the (N, 3) error in each span of the motion under `response`, in gait units."""
        predicted = (
            _terms(log, response.compute_effective_commands(log.command, log.lengths))
            @ self._weights
        )
        errors: np.ndarray = (
            predicted - log.average_over_spans(log.motion)
        ) / self._weights.diagonal()
        return errors


def _terms(walk: OdometryLog, command: np.ndarray) -> np.ndarray:
    """The command; its change, for the gait's own delay; and its products, for its curvature."""
    first, second = np.triu_indices(len(COMMAND_AXES))
    change, products = command - np.roll(command, 1, 0), command[:, first] * command[:, second]
    # Beyond the commands that were simulated, the products must not take over.
    terms = [command, change, products.clip(-0.5, 0.5), np.ones((len(command), 1))]
    return walk.average_over_spans(np.concatenate(terms, -1))


class ResponseFit(NamedTuple):
    """A fitted command response model, with the excitation and median residual of each axis."""

    response: CommandResponse
    is_excited: np.ndarray  # for each axis; the others stay nominal
    median_errors: np.ndarray  # for each axis, the median that is left, in gait units


def fit_command_response(gait: NominalGaitModel, log: OdometryLog) -> ResponseFit:
    """Fit gain, drift and lag to `log` by robust least squares. Unexcited axes stay nominal."""
    commanded = abs(log.average_over_spans(log.command)) > MIN_EXCITATION_COMMAND
    exercised = commanded.sum(0) * CONTROL_DT >= MIN_EXCITATION_SECONDS
    if not exercised.any():
        return ResponseFit(CommandResponse(), exercised, np.zeros(len(COMMAND_AXES)))
    names = [name for name, used in zip(COMMAND_AXES, exercised, strict=True) if used]

    def response(values: np.ndarray) -> CommandResponse:
        axes = (
            AxisResponse(gain=g, drift=d, lag=lag) for g, d, lag in values.reshape(-1, 3).tolist()
        )
        return CommandResponse(**dict(zip(names, axes, strict=True)))

    def residuals(values: np.ndarray) -> np.ndarray:
        errors = gait.compute_residuals(log, response(values))[:, exercised]
        return np.append(errors, PULL * (values.reshape(-1, 3) - NOMINAL))

    # At a lag of 0 the errors have no slope, so the search starts from a step's.
    first = np.tile([1.0, 0.0, CONTROL_DT], len(names))
    bounds = np.tile([[-np.inf, -np.inf, 0], [np.inf, np.inf, LONGEST_LAG]], len(names))
    best = least_squares(
        residuals, first, bounds=bounds, loss="soft_l1", f_scale=OUTLIER, ftol=1e-6, max_nfev=40
    )
    found = response(best.x.round(4))
    return ResponseFit(found, exercised, np.median(abs(gait.compute_residuals(log, found)), 0))


# Beyond these, the odometry is not believed. Drift and error are in gait units.
MOST_GAIN, MOST_DRIFT, MOST_ERROR = 1.5, 0.3, 0.3
REVERSED_GAIN = -0.15
# Two responses are alike if they differ by under NOISE gait units and a share of the command.
NOISE, NOMINAL_SHARE, SAME_ROBOT_SHARE = 0.015, 0.05, 0.25
REMOVE_IMPORT_HINT = "or take it off 'imported' in params.yaml"


class _Log(NamedTuple):
    store: Store
    odometry: OdometryLog
    fit: ResponseFit

    def differs_from(self, other: CommandResponse, share: float) -> np.ndarray:
        """For each axis, whether `other` would answer this log's commands otherwise."""
        command, _, lengths, _ = self.odometry
        own, others = (
            each.compute_effective_commands(command, lengths) for each in (self.fit.response, other)
        )
        gap, size = np.sqrt(np.square([own - others, own]).mean(1))
        differs: np.ndarray = self.fit.is_excited & (gap > NOISE + share * size)
        return differs


def is_simulated(store: Store) -> bool:
    """Return whether pipeline stages made `store`, so that its commands are effective commands."""
    return "stages" in store.provenance


def identify_command_response(
    simulated: Sequence[Store], imported: Sequence[Store], log_message: Callable[[str], None]
) -> CommandResponse | None:
    """Return the logged robot's command response model, or None if it needs none.

    Args:
        simulated: Simulated stores, which define the nominal gait.
        imported: Imported stores. Those that are simulated or have no odometry are ignored.
        log_message: Receives notes for the user, such as an axis with too little excitation.

    Raises:
        UserError: If the odometry is implausible, or the stores come from different robots.
    """
    stores = [s for s in imported if not is_simulated(s) and "motion" in s.field_names]
    if not stores:
        return None
    gait, logs = NominalGaitModel(OdometryLog.from_stores(simulated)), []
    for store in stores:
        odometry = OdometryLog.from_stores([store])
        logs.append(_Log(store, odometry, fit_command_response(gait, odometry)))
        _require_sense(logs[-1])
    _require_one_robot(logs)
    if len(logs) == 1:
        whole = logs[0]
    else:
        odometry = OdometryLog.from_stores(stores)
        whole = _Log(stores[0], odometry, fit_command_response(gait, odometry))

    where = ", ".join(str(store.path) for store in stores)
    for name in np.array(COMMAND_AXES)[~whole.fit.is_excited]:
        log_message(
            f"{where}: under {MIN_EXCITATION_SECONDS:g} s of {name} commands "
            f"beyond {MIN_EXCITATION_COMMAND:g}, so that axis stays nominal"
        )
    if whole.differs_from(CommandResponse(), NOMINAL_SHARE).any():
        return whole.fit.response
    if whole.fit.is_excited.any():
        log_message(f"{where}: walks as the simulated gait does, so no response is needed")
    return None


def format_command_response(response: CommandResponse) -> str:
    """Format the gain, drift and lag of each axis for the terminal."""
    return "The logged robot's response:" + "".join(
        f"\n  {name:8} gain {axis.gain:.2f}, drift {axis.drift:+.3f}, lag {axis.lag:.2f} s"
        for name, axis in zip(COMMAND_AXES, response.axes, strict=True)
    )


def _require_sense(log: _Log) -> None:
    for name, axis, used, error in zip(
        COMMAND_AXES, log.fit.response.axes, *log.fit[1:], strict=True
    ):
        if not used:
            continue
        if axis.gain < REVERSED_GAIN:
            fault = f"runs against the command (gain {axis.gain:.2g})"
            remedy = "make x forward, y left and yaw anticlockwise in both"
        # Many a robot cannot step sideways, but one that cannot walk or turn cannot navigate.
        elif axis.gain > MOST_GAIN or (axis.gain < MIN_RESPONSE_GAIN and name != "left"):
            fault = f"is {axis.gain:.2g} times the simulated gait's"
            remedy = "check that it is in metres and radians, and the import's command scale"
        elif abs(axis.drift) > MOST_DRIFT or error > MOST_ERROR:
            fault, remedy = "does not follow the command", "check its units, frame and clock"
        else:
            continue
        raise UserError(
            f"{log.store.path}: the odometry's {name} motion {fault}; "
            f"{remedy}, {REMOVE_IMPORT_HINT}"
        )


def _require_one_robot(logs: Sequence[_Log]) -> None:
    for log, other in permutations(logs, 2):
        differs = log.differs_from(other.fit.response, SAME_ROBOT_SHARE) & other.fit.is_excited
        if differs.any():
            raise UserError(
                f"{log.store.path}: answers {COMMAND_AXES[differs.argmax()]} commands "
                f"otherwise than {other.store.path}, and a policy is trained for one robot; "
                "keep one robot's logs under 'imported' in params.yaml"
            )
