"""What was fitted, and its versioned JSON form."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cmp_to_key
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.config.options import MOST_CLASSES
from smapdask.errors import InputError

FORMAT = "smapdask-model"
VERSION = 2
SINCE_VERSION_2 = ("outlined", "phases", "least_phases", "landmarks")
SAME_MEAN = 0.1  # standard deviations


@dataclass(frozen=True)
class GreyScale:
    """How one channel's values map to integer codes: code c stands for `low + (c - 1) * step`.

    Attributes:
        levels: The highest code. Values beyond the ends take the nearest code.
        span: The range of the bulk of the values; tolerances are relative to it.
        least_spread: No Gaussian may have a smaller standard deviation.
    """

    low: float
    step: float
    levels: int
    span: float
    least_spread: float

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self.low + (codes - 1.0) * self.step


def decoding(scales: Sequence[GreyScale]) -> np.ndarray:
    """A row of (offset, step) for each channel: value = offset + step * code."""
    return np.array([(scale.low - scale.step, scale.step) for scale in scales])


def decoded(scales: Sequence[GreyScale], codes: np.ndarray) -> np.ndarray:
    """Values for codes whose first axis is the channel."""
    return np.stack([scale.decode(row) for scale, row in zip(scales, codes, strict=True)])


@dataclass(frozen=True, eq=False)
class Mixture:
    """One class's density, equation 23: J components in d channels, in the image's units."""

    weights: np.ndarray  # (J,)
    means: np.ndarray  # (J, d)
    covariances: np.ndarray  # (J, d, d)

    @property
    def mean(self) -> np.ndarray:
        return self.weights @ self.means

    @property
    def covariance(self) -> np.ndarray:
        offsets = self.means - self.mean
        return np.tensordot(
            self.weights, self.covariances + offsets[:, :, None] * offsets[:, None], 1
        )


def by_rising_mean(mixtures: Sequence[Mixture]) -> tuple[Mixture, ...]:
    """By the average over the channels. Where noise would decide, by each channel, then spread."""

    def compare(first: Mixture, second: Mixture) -> int:
        gaps = first.mean - second.mean
        spreads = np.sqrt((first.covariance + second.covariance).diagonal() / 2)
        for gap, spread in ((gaps.mean(), spreads.mean()), *zip(gaps, spreads, strict=True)):
            if abs(gap) > SAME_MEAN * spread:
                return int(np.sign(gap))
        return int(np.sign((first.covariance - second.covariance).trace()))

    return tuple(sorted(mixtures, key=cmp_to_key(compare)))


@dataclass(frozen=True)
class Theta:
    """One scale's transition parameters, in nats."""

    theta0: float  # the parent, in the likelihood recursion
    theta1: float  # each of the four coarse neighbours
    theta2: float  # each of the six same-scale neighbours


@dataclass(frozen=True, eq=False)
class Step:
    """The weights of one step of the boundary stage; `kernels.boundary` has its equation.

    If it `settles`, later steps keep the voxels that it is certain of.
    """

    class_stencil: np.ndarray  # W, (4, 4, 4) or (2, 2, 2)
    grey_stencils: np.ndarray  # V, and U for more than two classes, each (3, 3, 3) or (2, 2, 2)
    carry: float
    trust: float
    biases: np.ndarray  # (K,)
    settles: bool = False

    @property
    def reach(self) -> int:
        return len(self.class_stencil) - 1


@dataclass(frozen=True, eq=False)
class Boundary:
    """The boundary stage. It sees each channel as (value - origin) / unit, within `limits`.

    `blur` (voxels, z, y, x), `noise`, `simulated_error` and `fringe` record the scan that it
    learned on.
    """

    origin: np.ndarray  # (d,)
    unit: np.ndarray  # (d,)
    limits: np.ndarray  # (2, d)
    centres: np.ndarray  # (K, d), each class's grey value before the blur
    loadings: np.ndarray  # (K, d)
    steps: tuple[Step, ...]
    blur: np.ndarray
    noise: np.ndarray
    simulated_error: float
    fringe: float = 0.0


@dataclass(frozen=True, eq=False)
class Landmarks:
    """What a model's own scan looked like, by which its classes are found in another."""

    greys: np.ndarray  # (K, d), inside each class
    peaks: np.ndarray  # (K, n, d), quantiles of each class's smoothed greys
    shares: np.ndarray  # (K,)
    roughness: np.ndarray  # (d,), how neighbours differ, which hints at another scan's gain


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that decides the labels of an image.

    Attributes:
        grey_scales: One for each channel.
        mixtures: One for each class, by rising mean unless scribbles numbered them.
        thetas: One for each scale below the coarsest, finest first.
        sweeps: Checkerboard sweeps at each scale.
        boundary: None under `--preset paper`.
        stiffness: Scales the Potts coupling of `--method rjmcmc`.
        names: What the user calls the phases.
        outlined: Whether it was fitted inside a specimen's outline. Its scans then get one too.
        phases: The label 1..P of each class, if names or marks have joined or renumbered them.
        least_phases: How many were asked for, if the scan showed fewer. The others stay empty.
        landmarks: None under `--preset paper`, for one class, and in a file of version 1.
    """

    grey_scales: tuple[GreyScale, ...]
    mixtures: tuple[Mixture, ...]
    thetas: tuple[Theta, ...]
    sweeps: int
    boundary: Boundary | None = None
    stiffness: float = 1.0
    names: tuple[str, ...] | None = None
    outlined: bool = False
    phases: tuple[int, ...] | None = None
    least_phases: int = 0
    landmarks: Landmarks | None = None

    @property
    def classes(self) -> int:
        return len(self.mixtures)

    @property
    def phase_count(self) -> int:
        """How many labels it gives."""
        return max(int(self.phase_table.max()), self.least_phases)

    @property
    def phase_table(self) -> np.ndarray:
        """The label for each class 0..K."""
        return np.array([0, *(self.phases or range(1, self.classes + 1))], np.uint8)

    @property
    def noise(self) -> np.ndarray:
        """The usual standard deviation within a class, in each channel."""
        return np.sqrt(np.mean([each.covariance.diagonal() for each in self.mixtures], axis=0))

    @property
    def class_distances(self) -> np.ndarray:
        """Between the means of each two classes, in units of the noise."""
        means = np.array([each.mean for each in self.mixtures]) / self.noise
        return np.linalg.norm(means[:, None] - means, axis=2)

    @property
    def contrast(self) -> np.ndarray:
        """Between the two nearest classes, in each channel's units; at least the noise."""
        return self.noise * max(np.sort(self.class_distances, axis=1)[:, 1].min(), 1)

    def by_phase(self, voxels: np.ndarray) -> Model:
        """With one class a phase, given each class's `voxels`. It describes, and cannot label."""
        if not self.phases:
            return self
        is_in = self.phase_table[1:] == np.c_[1 : self.phase_count + 1]
        is_in[~is_in.any(axis=1), 0] = True  # any class can stand in for an empty phase
        shares = is_in * (voxels + 1e-3)
        shares /= shares.sum(axis=1, keepdims=True)
        mixtures = []
        for row in shares:
            own = [(share, m) for share, m in zip(row, self.mixtures, strict=True) if share]
            parts = ((share * m.weights, m.means, m.covariances) for share, m in own)
            mixtures.append(Mixture(*map(np.concatenate, zip(*parts, strict=True))))
        boundary = self.boundary and replace(
            self.boundary,
            centres=shares @ self.boundary.centres,
            noise=shares @ self.boundary.noise,
        )
        return replace(
            self, mixtures=tuple(mixtures), boundary=boundary, phases=None, least_phases=0
        )

    def to_json(self) -> str:
        """In the oldest version that holds it, so that pipelines know their models again."""
        own = {k: v for k, v in asdict(self).items() if v or k not in SINCE_VERSION_2}
        if self.boundary and not self.boundary.fringe:
            del own["boundary"]["fringe"]
        for step in own["boundary"]["steps"] if self.boundary else ():
            if not step["settles"]:
                del step["settles"]
        stored = {"format": FORMAT, "version": 1 + any(k in own for k in SINCE_VERSION_2), **own}
        return json.dumps(stored, indent=1, default=np.ndarray.tolist) + "\n"

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(self.to_json())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Model:
        try:
            stored = json.loads((path if hasattr(path, "read_bytes") else Path(path)).read_bytes())
            if stored["format"] != FORMAT:
                raise ValueError(f"its format is {stored['format']!r}")
            if _numbers(stored["version"], int, "version") > VERSION:
                raise ValueError(f"version {stored['version']} needs a newer smapdask")
            return cls._from_json(stored)
        except OSError as error:
            raise InputError(f"cannot read the model {path}: {error.strerror}") from error
        except KeyError as error:
            raise InputError(f"cannot use {path} as a model: it has no {error}") from error
        except (ValueError, TypeError) as error:
            raise InputError(f"cannot use {path} as a model: {error}") from error

    @classmethod
    def _from_json(cls, stored: dict[str, Any]) -> Model:
        for key in ("grey_scales", "mixtures", "thetas"):
            if not isinstance(stored[key], list):
                raise ValueError(f"{key} must be a list")
        boundary, names = stored["boundary"], stored["names"]
        if boundary is not None:
            steps = tuple(map(_step, boundary["steps"]))
            boundary = _record(Boundary, {"fringe": 0, **boundary}, "boundary", steps=steps)
        if not (names is None or (type(names) is list and all(type(n) is str for n in names))):
            raise ValueError("names must be a list of words")
        phases = _numbers(stored.get("phases", []), np.ndarray, "phases")
        least_phases = _numbers(stored.get("least_phases", 0), int, "least_phases")
        if not {*phases.flat, least_phases or 1} <= set(range(1, MOST_CLASSES + 1)):
            raise ValueError(f"phases and least_phases must be from 1 to {MOST_CLASSES}")
        model = cls(
            tuple(_record(GreyScale, scale, "grey_scales") for scale in stored["grey_scales"]),
            tuple(_record(Mixture, mixture, "mixtures") for mixture in stored["mixtures"]),
            tuple(_record(Theta, theta, "thetas") for theta in stored["thetas"]),
            _numbers(stored["sweeps"], int, "sweeps"),
            boundary,
            _numbers(stored["stiffness"], float, "stiffness"),
            tuple(names) if names else None,
            stored.get("outlined") is True,
            tuple(map(int, phases.flat)) or None,
            least_phases * bool(phases.size),
            _record(Landmarks, stored["landmarks"], "landmarks") if "landmarks" in stored else None,
        )
        model._check()
        return model

    def _check(self) -> None:
        """Kernels do not check their indices, so an edited file must not reach them."""
        channels = len(self.grey_scales)
        if not (channels and 0 < self.classes <= MOST_CLASSES and self.sweeps in range(9)):
            raise ValueError("its number of channels, classes or sweeps is out of range")
        if not all(
            s.levels in range(1, 1 << 16) and min(s.step, s.span, s.least_spread) > 0
            for s in self.grey_scales
        ):
            raise ValueError("a grey scale is out of range")
        if not all(t.theta0 > 0 and t.theta1 >= 0 and t.theta2 >= 0 for t in self.thetas):
            raise ValueError("a theta is out of range")
        for mixture in self.mixtures:
            order = len(mixture.weights)
            shapes = mixture.means.shape, mixture.covariances.shape
            if shapes != ((order, channels), (order, channels, channels)):
                raise ValueError("a mixture's sizes do not agree")
            if not (mixture.weights > 0).all():
                raise ValueError("a mixture's weights are out of range")
            np.linalg.cholesky(mixture.covariances)
        if not 0 < len(self.thetas) < 20 or (self.names and len(self.names) != self.phase_count):
            raise ValueError("its number of scales or of names is out of range")
        if len(self.phase_table) != self.classes + 1:
            raise ValueError("its phases are not one for each class")
        if (own := self.landmarks) and not (
            own.greys.shape == (*own.shares.shape, *own.roughness.shape) == (self.classes, channels)
            and (own.peaks.ndim, own.peaks.shape[::2]) == (3, own.greys.shape)
            and 0 <= own.shares.min() < own.shares.sum()
            and own.roughness.min() > 0
        ):
            raise ValueError("its landmarks are out of range")
        if boundary := self.boundary:
            by_class, kinds = (self.classes, channels), min(self.classes - 1, 2)
            stencils = [((n,) * 3, (kinds, *(min(n, 3),) * 3)) for n in (2, 3, 4)]
            agreed = [
                boundary.origin.shape == boundary.unit.shape == (channels,),
                (boundary.unit > 0).all() and boundary.blur.shape == (3,),
                boundary.limits.shape == (2, channels),
                boundary.centres.shape == boundary.loadings.shape == by_class,
                0 < len(boundary.steps) < 9 and self.classes > 1,
                *(
                    (s.class_stencil.shape, s.grey_stencils.shape) in stencils
                    for s in boundary.steps
                ),
                *(step.biases.shape == (self.classes,) for step in boundary.steps),
            ]
            if not all(agreed):
                raise ValueError("the boundary stage's sizes do not agree")


def _step(stored: Any) -> Step:
    step = _record(Step, stored, "boundary.steps", settles=False)
    return replace(step, settles=stored.get("settles") is True)


def _record(kind: Any, stored: dict[str, Any], key: str, **given: Any) -> Any:
    """A dataclass whose fields are all numbers or arrays, but for those `given`."""
    if not isinstance(stored, dict):
        raise ValueError(f"{key} must hold keys and values, not {json.dumps(stored)[:40]}")
    own = (each for each in fields(kind) if each.name not in given)
    return kind(
        **{f.name: _numbers(stored[f.name], f.type, f"{key}.{f.name}") for f in own}, **given
    )


def _numbers(stored: Any, kind: Any, key: str) -> Any:
    """Python's JSON reads NaN, and NumPy would take null for it and text for a number."""
    values = np.array(stored, object)
    for value in values.flat if kind is np.ndarray else [stored]:
        if type(value) not in (int, int if kind is int else float) or not abs(value) < 1e300:
            raise ValueError(f"{key} holds {json.dumps(value)[:40]} where a number belongs")
    return values.astype(float) if kind is np.ndarray else kind(stored)
