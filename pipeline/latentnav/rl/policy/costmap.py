"""A local costmap that scrolls with the robot, and a value iteration planner on it.

The planner has no learned parameters. Each costmap layer is (B, N, N), indexed by x and then y, and
keeps the robot's initial heading. Unobserved cells and everything outside the costmap count as
free, so a costmap of zeros means that the straight line to the goal is free from every cell.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, pad

from latentnav.rl.modules.obstacle_memory import ObstacleMemory
from latentnav.rl.modules.transforms import SE2, compute_dot_products, compute_squared_norms
from latentnav.task.se2 import compose_poses, convert_to_cartesian, convert_to_polar

CELL_SIZE = 0.15  # m; the gaps that the robot just fits through leave room for one
STAMP = 3  # cells to each side that an obstacle point marks
INFLATION_RADIUS = (STAMP + 0.5) * CELL_SIZE  # m from an obstacle within which a toll is due
FAIR_RANGE = 0.36  # m from an obstacle at which a metre walked counts double
TOLL_SCALE = 0.045  # m nearer for which the toll rises by e
MAX_TRAVERSAL_COST = 60.0  # m for each metre: a wall is worth any detour that the chart can hold
SWEEPS = 4  # of value iteration in a step; news of an obstacle spreads by one cell in each
HEADING_COUNT, PACES, PACE = (
    24,
    7,
    0.2,
)  # straight walks that are tried, and their points in m apart
CANDIDATE_STEP_LENGTH = 0.055  # m in a step, at which they are taken to go
MIN_LOOKAHEAD_STEPS, MAX_LOOKAHEAD_STEPS = (
    4,
    32,
)  # steps ahead between which they are held against what moves
DYNAMIC_OBSTACLE_MARGIN = 1.1  # m from a moving point within which a walk costs more
READ_AT = (3, 7)  # paces after which each walk is judged
SHORTEST_WALK = 0.2  # share of their length to which walks shrink near the goal
SHARPNESS = 4  # e-folds of merit that a walk loses for each extra metre that its metres cost
SAME_WAY = 0.8  # cosine within which headings are averaged with the best one: 37°


class Costmap(NamedTuple):
    """The state of a local costmap. Its field names are ONNX input names.

    Attributes:
        place: (B, 3) pose of the robot relative to the costmap's center.
        nearness: (B, N, N) obstacle layer: `INFLATION_RADIUS` minus the distance in m to the
            nearest obstacle point, and at least 0.
        detours: (B, N, N) excess cost-to-go in m over the straight-line distance to the goal.
    """

    place: Tensor  # the robot's pose from the chart's middle, which it never leaves by a cell
    nearness: Tensor  # m by which the nearest obstacle point lies within REACH of each cell
    detours: Tensor  # m by which the way from each cell, with its tolls, exceeds the straight line


class PlannerOutput(NamedTuple):
    """The (B, FEATURE_SIZE) policy features, and the (B, 2) path length and initial bearing."""

    features: Tensor
    path_goal: (
        Tensor  # (B, 2) like a goal: the length of the route, and the bearing at which it sets off
    )


class CostmapPlanner(nn.Module):
    """Maintains a `Costmap`, computes its cost-to-go field, and scores candidate headings.

    Args:
        cells: The costmap's width N in cells of `CELL_SIZE`. It must be even.
        crossing_cost: The maximum extra cost per meter of a trajectory near a dynamic obstacle.
    """

    FEATURE_SIZE = len(READ_AT) * (HEADING_COUNT + 2) + 1
    centres: Tensor
    blocks: Tensor
    doubling: Tensor
    border: Tensor
    headings: Tensor
    alike: Tensor
    walks: Tensor
    ends: Tensor
    paces: Tensor
    averaging: Tensor

    def __init__(self, cells: int, crossing_cost: float) -> None:
        super().__init__()
        self.costmap_size, self.crossing_cost = cells, crossing_cost
        angles = torch.arange(HEADING_COUNT) * (math.tau / HEADING_COUNT)
        headings = torch.stack([angles.cos(), angles.sin()], -1)
        walks = PACE * torch.arange(1, PACES + 1)[:, None, None] * headings
        centres = (torch.arange(-1, cells + 1) - (cells - 1) / 2) * CELL_SIZE  # with a border
        pairs, paces = centres[1:-1:2] + CELL_SIZE / 2, torch.tensor(READ_AT)[:, None]
        constants = {
            "centres": centres,
            "blocks": torch.cartesian_prod(pairs, pairs).T.contiguous(),  # of four cells each
            "doubling": torch.eye(cells // 2).repeat_interleave(2, 1),
            "border": pad(torch.zeros(1, cells, cells), (1, 1, 1, 1), value=1.0).flatten(1),
            "headings": headings,
            "alike": (headings @ headings.T > SAME_WAY).float(),
            "walks": torch.cat([torch.zeros(2, 1), walks.flatten(0, 1).T], 1),
            "ends": (
                1 + (paces - 1) * HEADING_COUNT + torch.arange(HEADING_COUNT)
            ).flatten(),  # in `walks`
            "paces": paces.float(),
            "averaging": (torch.arange(PACES) < paces) / paces,
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)

    def create_empty_costmap(self, batch: int) -> Costmap:
        """Return `batch` costmaps without obstacles, with the robot at the center."""
        zeros, square = self.centres.new_zeros, (batch, self.costmap_size, self.costmap_size)
        return Costmap(zeros(batch, 3), zeros(square), zeros(square))

    def scroll_costmap(self, chart: Costmap, motion: Tensor) -> Costmap:
        """Apply a (B, 3) robot-frame `motion`, and recenter the layers by whole cells."""
        place = compose_poses(chart.place, motion)
        shift = (place[:, :2] / CELL_SIZE).round()
        index = shift.long()[..., None] + torch.arange(
            1, self.costmap_size + 1, device=place.device
        )
        rows, columns = index.clamp(0, self.costmap_size + 1).chunk(2, 1)
        index = (rows.mT * (self.costmap_size + 2) + columns).flatten(1)
        nearness, detours = (
            _bordered(layer).gather(1, index).view_as(layer)
            for layer in (chart.nearness, chart.detours)
        )
        return Costmap(place - pad(shift * CELL_SIZE, (0, 1)), nearness, detours)

    def update_obstacle_layer(
        self, chart: Costmap, memory: ObstacleMemory, points: Tensor, mask: Tensor, tilt: Tensor
    ) -> Costmap:
        """Clear the cells observed to be free, and inflate the remembered obstacle points.

        Args:
            chart: The costmap, already scrolled to the current pose.
            memory: The obstacle memory, which projects cells into the mask.
            points: (B, P, 2) obstacle points in m in the robot frame. (0, 0) marks an empty slot.
            mask: The current obstacle masks.
            tilt: (B, 2) roll and pitch in rad.
        """
        axes, places, half = SE2.from_pose(chart.place), points.mT, self.costmap_size // 2
        floor = memory.is_observed_floor(mask, tilt, axes.to_local(self.blocks)).view(
            -1, half, half
        )
        share = 1 - floor.float()  # of each block's marks that stays
        kept = chart.nearness.unflatten(1, (-1, 2)) * (share @ self.doubling)[:, :, None]

        spots = (axes.to_world(places) / CELL_SIZE + (self.costmap_size - 1) / 2)[:, :, None]
        around = torch.arange(-STAMP, STAMP + 1, device=points.device)[:, None]
        cells = (spots.round() + around).clamp(0, self.costmap_size - 1)
        dx, dy = (CELL_SIZE * (cells - spots)).square().chunk(2, 1)
        dy = (
            dy + (compute_squared_norms(places) == 0)[:, None] * INFLATION_RADIUS**2
        )  # empty, so it marks nothing
        rows, columns = cells.long().clamp(0, self.costmap_size - 1).chunk(2, 1)
        index = (rows * self.costmap_size).transpose(1, 2) + columns
        marks = INFLATION_RADIUS - (dx.transpose(1, 2) + dy).sqrt_()
        nearness = kept.flatten(1).scatter_reduce(1, index.flatten(1), marks.flatten(1), "amax")
        return chart._replace(nearness=nearness.view_as(chart.nearness))

    def run_value_iteration(self, chart: Costmap, goal: Tensor, sweeps: int = SWEEPS) -> Costmap:
        """Update the excess cost-to-go by value iteration, warm-started from its current values.

        An 8-connected grid overestimates oblique distances by up to 8%. That error is computed for
        an empty costmap and subtracted, so that free space has no excess cost in any direction.

        Args:
            chart: The costmap to update.
            goal: (B, 2) distance in m and bearing in rad in the robot frame.
            sweeps: The iteration count. Each iteration propagates costs by one cell.
        """
        goal, width = SE2.from_pose(chart.place).to_world(_place_of(goal)), self.costmap_size + 2
        dx, dy = (self.centres - goal).square().chunk(2, 1)
        straight = (dx.mT + dy).sqrt().flatten(1)
        entering = straight + _bordered(CELL_SIZE * compute_traversal_cost(chart.nearness))
        # At the goal itself and on the border, so large a length leaves no detour.
        exempt = ((straight < 2 * CELL_SIZE) + self.border)[:, width + 1 : -width - 1]
        unhindered = _best_neighbour(straight, width) + 1e6 * exempt
        detours = _bordered(chart.detours)
        for _ in range(sweeps):
            inner = _best_neighbour(entering + detours, width).sub_(unhindered).relu_()
            detours = pad(inner, (width + 1, width + 1))
        return chart._replace(detours=detours.view(-1, width, width)[:, 1:-1, 1:-1].contiguous())

    def score_headings(
        self, layers: Tensor, pose: Tensor, goal: Tensor, movers: Tensor | None
    ) -> PlannerOutput:
        """Score straight candidate trajectories in `HEADING_COUNT` directions.

        The trajectories shorten near the goal, so that obstacles behind it are ignored.

        Args:
            layers: (B, 2, N, N) obstacle layer and excess cost-to-go.
            pose: (B, 3) pose of the robot in the costmap frame.
            goal: (B, 2) distance in m and bearing in rad in the robot frame.
            movers: (B, P, 4) robot-frame positions in m and velocities in m per step of dynamic
                obstacle points, or None.
        """
        distance, _ = goal.chunk(2, -1)
        # The ONNX exporter cannot clamp between a float and an integer.
        scale = (distance[..., None] / (PACES * PACE)).clamp(SHORTEST_WALK, 1.0)
        # `grid_sample` takes y before x, and both as shares of half the chart.
        to_grid = goal.new_tensor([[0, 1], [1, 0]]) / (self.costmap_size * CELL_SIZE / 2)
        spots = SE2.from_pose(pose).to_world(scale * self.walks).mT @ to_grid
        nearness, detours = (
            grid_sample(layers, spots[:, None], align_corners=False).flatten(1).chunk(2, 1)
        )
        tolls = self.averaging @ compute_traversal_cost(nearness[:, 1:]).unflatten(
            1, (PACES, HEADING_COUNT)
        )
        straight = compute_squared_norms(_place_of(goal) - scale * self.walks[:, self.ends]).sqrt()
        to_go = detours.index_select(1, self.ends).view_as(tolls) + straight.view_as(tolls)
        # (B, READ_AT, HEADINGS), for each metre of a walk
        costs = tolls + to_go / (PACE * self.paces * scale)
        if movers is not None:
            costs = costs + self._compute_dynamic_obstacle_cost(movers)
        merits = (SHARPNESS * (costs.amin(-1, keepdim=True) - costs)).clamp(min=-8).exp()
        sharp, detour = merits.square(), detours[:, :1]
        leaning = sharp @ (2 * self.headings) / sharp.sum(-1, keepdim=True)
        features = [(detour / 3).tanh(), torch.cat([merits, leaning], -1).flatten(1)]
        # Only headings near the best count, or the two ways round a wall would average into it.
        alike = self.alike[costs[:, -1].argmin(-1)]
        bearing = convert_to_polar(*((sharp[:, -1] * alike) @ self.headings).chunk(2, -1))[1]
        return PlannerOutput(torch.cat(features, -1), torch.cat([distance + detour, bearing], -1))

    def _compute_dynamic_obstacle_cost(self, movers: Tensor) -> Tensor:
        """(B, 1, HEADINGS) costs, by how near a walk each way would come to what moves.

        From place p at velocity v, against a walk w: |p + t (v - w)|² = p² - 2 t closing + t² rate.
        """
        (places, velocities), walks = movers.mT.split(2, 1), CANDIDATE_STEP_LENGTH * self.headings
        # Working in place spares allocating the largest tensors that imagination has.
        closing = (walks @ places).sub_(compute_dot_products(places, velocities))
        rate = (-2 * walks @ velocities).add_(
            compute_squared_norms(velocities) + (CANDIDATE_STEP_LENGTH**2 + 1e-8)
        )
        when = (closing / rate).clamp_(MIN_LOOKAHEAD_STEPS, MAX_LOOKAHEAD_STEPS)
        squares = (
            (when * rate).sub_(closing, alpha=2).mul_(when).add_(compute_squared_norms(places))
        )
        nearest = squares.amin(-1)[:, None].clamp(min=1e-12).sqrt()
        return self.crossing_cost * (1 - nearest / DYNAMIC_OBSTACLE_MARGIN).relu().square()


def compute_traversal_cost(nearness: Tensor) -> Tensor:
    """Return the extra cost per meter of travel for each value of the obstacle layer.

    The cost is 0 at `INFLATION_RADIUS` from an obstacle, and grows exponentially closer to it.
    """
    at_reach = math.exp((FAIR_RANGE - INFLATION_RADIUS) / TOLL_SCALE)
    return (at_reach * ((nearness / TOLL_SCALE).exp() - 1)).clamp(max=MAX_TRAVERSAL_COST)


def _place_of(goal: Tensor) -> Tensor:
    """(B, 2, 1) from a distance and a bearing."""
    return torch.cat(convert_to_cartesian(*goal.chunk(2, -1)), -1)[..., None]


def _bordered(layer: Tensor) -> Tensor:
    """With a border of zeros, and its rows end to end, so that any shift is one unbroken slice."""
    return pad(layer, (1, 1, 1, 1)).flatten(1)


def _best_neighbour(lengths: Tensor, width: int) -> Tensor:
    """The least of a neighbour's length plus what the step to it takes beyond one CELL.

    Both are laid out like `_bordered`, the result from its first inner cell to its last.
    """
    beside = torch.minimum(lengths[:, :-2], lengths[:, 2:])
    next_row = torch.minimum(lengths[:, 1:-1], beside + (math.sqrt(2) - 1) * CELL_SIZE)
    across = torch.minimum(next_row[:, : -2 * width], next_row[:, 2 * width :])
    return torch.minimum(across, beside[:, width:-width])
