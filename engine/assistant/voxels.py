"""A specification becomes blocks: here and not in the page, so that a scene can be checked with no browser."""

from dataclasses import dataclass

import numpy as np

from engine.assistant.scene_form import Spec

SIZE, TOP, FLOOR = 64, 52, 4
MATERIALS = ("air", "ground", "soil", "rock", "sand", "snow", "water", "wood", "leaves", "wall", "roofs", "lamp")
AIR, GROUND, SOIL, ROCK, SAND, SNOW, WATER, WOOD, LEAVES, WALL, ROOF, LAMP = range(len(MATERIALS))
RELIEF = {"low": 0.6, "medium": 1.0, "high": 1.35}
DEPTH = {"low": 0, "medium": 1, "high": 3}
TREES = {"few": 8, "some": 20, "many": 48}
REACH = {"cottage": 4, "tower": 4, "lighthouse": 4, "castle": 8}  # from a building's middle to the edge of its plot
SNOW_LINE = FLOOR + 19


@dataclass(frozen=True)
class World:
    blocks: np.ndarray  # (x, z, y), indices into MATERIALS
    land: float  # the share that is dry
    trees: int
    buildings: int


def _heights(spec: Spec) -> tuple[np.ndarray, int]:
    """How many blocks stand in each column, and how high the water comes."""
    x, z = np.meshgrid(*[np.linspace(-1, 1, SIZE)] * 2, indexing="ij")
    waves = np.random.default_rng(7).normal(size=(2, 8, 3))
    broad, fine = (
        sum(np.sin(scale * (a * x + b * z) + 6 * phase) for a, b, phase in octave) / 4
        for scale, octave in zip((2.6, 8), waves, strict=True)
    )

    def mound(at_x: float, at_z: float, width: float) -> np.ndarray:
        return np.exp(-((np.hypot(x - at_x, z - at_z) / width) ** 1.6))

    bend = np.abs(x - 0.15 - 0.25 * np.sin(3 * z))  # how far from the river's course
    peaks = 22 * mound(-0.5, -0.55, 0.42) + 16 * mound(0.55, -0.68, 0.32) + 11 * mound(-0.75, 0.25, 0.3)
    shape, water = spec["terrain"]["shape"], spec["water"]["kind"]
    rise = {
        "plain": 2 + 1.2 * broad,
        "hills": 5 + 5 * broad + 0.6 * fine,
        "mountains": 2 + broad + peaks * (1 + 0.2 * fine),
        "island": 6 + 2 * broad + 0.6 * fine + 4 * mound(-0.1, -0.1, 0.4),
        "valley": 1 + 11 * np.minimum(bend, 1) ** 1.5 + 2 * bend * (broad + fine),
        "dunes": 1 + 5 * (1 - np.abs(np.sin(3 * x + 2 * z + broad))),
    }[shape]
    # Each basin is at most 0 where the water is deepest, and at least 1 where the land is untouched.
    basins = {"lake": (np.hypot(x - 0.25, z - 0.3) - 0.18) / 0.4, "river": (bend - 0.03) / 0.25}
    basin = basins.get(water, np.ones_like(x))
    if shape == "island":
        basin = np.minimum(basin, (0.95 - np.hypot(x, z)) / 0.45)
    elif water == "sea":
        basin = (0.8 - z - 0.4 * x + 0.2 * broad) / 0.7
    kept = np.clip(basin + 0.08 * fine * (basin < 1), 0, 1)
    heights = FLOOR - 2 + kept * (3 + np.maximum(rise, 0) * RELIEF[spec["terrain"]["height"]])
    level = 0 if water == "none" else FLOOR + 1 + DEPTH[spec["water"]["level"]]
    return np.minimum(heights.round().astype(int), TOP - 16), level


def _tree(kind: str, x: np.ndarray, z: np.ndarray, y: np.ndarray, tall: int) -> list[tuple[np.ndarray, int]]:
    """Each part's place and material, later ones over earlier ones. Coordinates are from the foot of the trunk."""
    out, stem = np.hypot(x, z), (x == 0) & (z == 0) & (y < tall)
    if kind == "cactus":
        elbow = tall - 3 + (x > 0)
        return [(stem | (z == 0) & ((abs(x) <= 2) & (y == elbow - 1) | (abs(x) == 2) & (y == elbow)), LEAVES)]
    if kind == "pine":
        return [(stem, WOOD), ((y >= 2) & (out <= (tall + 3 - y) * 0.42 - 0.7 * (y % 2)), LEAVES)]
    if kind == "palm":
        fronds = ((x == 0) | (z == 0) | (abs(x) == abs(z))) & (out <= 3) & (y == tall + 2 - (out > 2.1))
        return [((out == 0) & (y < tall + 2), WOOD), (fronds, LEAVES)]
    return [(stem, WOOD), (np.hypot(out, (y - tall) * (1.5 if kind == "cherry" else 1.1)) < 2.9, LEAVES)]


def _building(kind: str, x: np.ndarray, z: np.ndarray, y: np.ndarray) -> list[tuple[np.ndarray, int]]:
    out, square, door = np.hypot(x, z), np.maximum(abs(x), abs(z)), (x == 0) & (y < 2)
    if kind == "cottage":
        body = (abs(x) <= 3) & (abs(z) <= 2) & (y < 6 - abs(z))
        windows = body & (y == 1) & ((abs(x) == 2) | (z == 0))
        roof, chimney = (abs(x) <= 4) & (abs(z) <= 3) & (y == 6 - abs(z)), (x == 2) & (z == 1) & (y > 4) & (y < 8)
        return [(body, WALL), (windows, LAMP), (body & door, WOOD), (roof, ROOF), (chimney, ROCK)]
    if kind == "castle":
        corner = np.hypot(abs(x) - 6, abs(z) - 6)
        walls, keep = (square == 6) & (y < 4 + (x + z) % 2), (square <= 2) & (y < 10)
        roofs = (y >= 7) & (corner <= (10 - y) * 0.75) | (y >= 10) & (square <= 13 - y)
        windows, gate = keep & (y % 3 == 2) & ((abs(x) == 1) | (abs(z) == 1)), walls & (abs(x) <= 1) & (y < 3)
        return [(walls | keep | (corner < 1.5) & (y < 7), WALL), (roofs, ROOF), (windows, LAMP), (gate, WOOD)]
    body = (out < 2.5) & (y < 10)
    if kind == "tower":
        windows, roof = body & (y % 4 == 0) & (x * z == 0) & (y > 0), (y >= 10) & (out <= (15 - y) * 0.7)
        return [(body, WALL), (windows, LAMP), (body & door, WOOD), (roof, ROOF)]
    trim = body & (y % 4 > 1) | (y == 10) & (out < 3.3) | (y >= 13) & (out <= (14 - y) * 2.3)
    return [(body, WALL), ((y > 10) & (y < 13) & (out < 1.5), LAMP), (trim, ROOF), (body & door, WOOD)]


def _plots(heights: np.ndarray, level: int, reach: int, count: int) -> list[tuple[int, int]]:
    """Flat, dry and central places first."""
    plots = np.lib.stride_tricks.sliding_window_view(heights, (2 * reach + 1,) * 2)
    x, z = np.indices(plots.shape[:2]) + reach
    cost = plots.std(axis=(2, 3)) + np.hypot(x - SIZE / 2, z - SIZE / 2) / 12 + 6 * (plots <= level).mean(axis=(2, 3))
    cost[np.median(plots, axis=(2, 3)) <= level] = np.inf
    chosen: list[tuple[int, int]] = []
    while len(chosen) < count and np.isfinite(cost.min()):
        at_x, at_z = int(x.flat[cost.argmin()]), int(z.flat[cost.argmin()])
        chosen.append((at_x, at_z))
        cost[np.maximum(abs(x - at_x), abs(z - at_z)) <= 2 * reach + 2] = np.inf
    return chosen


def _land(heights: np.ndarray, level: int, shape: str) -> np.ndarray:
    y, top = np.arange(TOP), heights[..., None]
    surface = np.where(heights <= level, SAND, GROUND)
    if shape == "mountains":
        surface = np.select([heights >= SNOW_LINE, heights >= SNOW_LINE - 7], [SNOW, ROCK], surface)
    under = np.where(surface == GROUND, SOIL, surface)
    layers = [y < top - 4, y < top - 1, y < top, y < level]
    return np.select(layers, [ROCK, under[..., None], surface[..., None], WATER], AIR).astype(np.uint8)


def build(spec: Spec) -> World:
    """The same specification always gives the same world."""
    (heights, level), random = _heights(spec), np.random.default_rng(1)
    x, z, y = np.ogrid[:SIZE, :SIZE, :TOP]
    land, building, tree = float((heights >= level).mean()), spec["buildings"]["kind"], spec["trees"]["kind"]
    free = np.pad(np.ones((SIZE - 6, SIZE - 6), bool), 3)

    def around(at_x: int, at_z: int, reach: int) -> np.ndarray:
        return np.maximum(abs(x - at_x), abs(z - at_z))[..., 0] <= reach

    plots = _plots(heights, level, REACH[building], spec["buildings"]["count"]) if building != "none" else []
    for plot in plots:
        heights[around(*plot, REACH[building])] = np.median(heights[around(*plot, REACH[building])])
        free &= ~around(*plot, REACH[building] + 3)
    blocks = _land(heights, level, spec["terrain"]["shape"])

    def stand(parts: list[tuple[np.ndarray, int]], foot: int) -> None:
        for place, material in parts:
            blocks[place & (y >= foot)] = material

    for at_x, at_z in plots:
        stand(_building(building, x - at_x, z - at_z, y - heights[at_x, at_z]), heights[at_x, at_z])
    free &= np.take_along_axis(blocks, heights[..., None] - 1, 2)[..., 0] == GROUND
    trees = 0
    while tree != "none" and trees < TREES[spec["trees"]["amount"]] and free.any():
        at_x, at_z = random.choice(np.argwhere(free))
        foot = heights[at_x, at_z]
        stand(_tree(tree, x - at_x, z - at_z, y - foot, int(random.integers(4, 7))), foot)
        free &= ~around(at_x, at_z, 4)
        trees += 1
    return World(blocks, land, trees, len(plots))
