"""Centres: the means of small groups of rows, which are all that the memory keeps of them."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy

from askfirst.memory.arrays import Flags, Floats, Ints, places_of
from askfirst.memory.grouping import LEAST_ROWS, blurred, groups_of, merged_groups
from askfirst.memory.spread import main_directions, spread_of

Source = tuple[str, str]
"""A task and one of its labels. Two tasks' rows are kept apart, since either may rename the label."""

_MOST_CENTRES, _FEWEST_FOR_A_SOURCE, _MOST_FOR_A_SOURCE = 8192, 32, 1024


@dataclass(frozen=True)
class Centres:
    """Each centre's vector and number of `rows`, the square of its length before any blurring, and its `shares`.

    Those are the shares of its rows that have each of the `sources`: NaN for one that was unknown in their day.
    The `spread` is that of the rows around their centres.
    """

    sources: list[Source]
    vectors: Floats
    rows: Floats
    squares: Floats
    shares: Floats
    spread: Floats

    @classmethod
    def none(cls, width: int) -> Self:
        return cls([], *(numpy.zeros(shape, numpy.float32) for shape in ((0, width), 0, 0, (0, 0), (0, width))))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> list[str]:
        return sorted({label for _, label in self.sources})

    @property
    def owners(self) -> Ints:
        """The place of each centre's commonest source."""
        found: Ints = numpy.nan_to_num(self.shares).argmax(1)
        return found

    @property
    def variance(self) -> float:
        return variance_of(self.rows @ self.vectors, float(self.rows.sum()))

    def some(self, places: Ints | Flags) -> "Centres":
        own = self.vectors[places], self.rows[places], self.squares[places], self.shares[places]
        return Centres(self.sources, *own, self.spread)

    def summary(
        self,
        vectors: Floats,
        sources: Sequence[Collection[Source]],
        rng: numpy.random.Generator | None,
        apart: Collection[int] = (),
    ) -> "Centres":
        """The centres of new rows that have these sources. The rows at the places `apart` each get their own.

        With no `rng` to blur by, so does every row, as far as there is room.
        """
        counts = Counter(source for own in sources for source in own)
        columns = {source: column for column, source in enumerate(dict.fromkeys([*self.sources, *counts]))}
        groups, most = [numpy.array([place]) for place in apart], _most(len(columns))
        for pool in _pools({at: own for at, own in enumerate(sources) if at not in apart}, counts):
            size = max(LEAST_ROWS if rng else 1, -(-len(pool) // most))
            groups += [pool[group] for group in groups_of(vectors[pool], size)]
        means = numpy.stack([vectors[group].mean(0) for group in groups])
        rows, squares = numpy.array(list(map(len, groups)), numpy.float32), numpy.square(means).sum(1)
        shares = numpy.zeros((len(groups), len(columns)), numpy.float32)
        for place, group in enumerate(groups):
            for source, count in Counter(source for row in group for source in sources[row]).items():
                shares[place, columns[source]] = count / len(group)
        spread = spread_of(vectors, groups, means)
        variance = variance_of(self.rows @ self.vectors + vectors.sum(0), float(self.rows.sum()) + len(vectors))
        for place in numpy.flatnonzero(rows < LEAST_ROWS).tolist():
            means[place] = blurred(means[place], int(rows[place]), variance, rng) if rng else means[place]
        return Centres(list(columns), means, rows, squares, shares, spread)

    def joined(self, new: "Centres") -> "Centres":
        """These and the `new` ones from `summary`."""
        known = numpy.pad(self.shares, ((0, 0), (0, len(new.sources) - len(self.sources))), constant_values=numpy.nan)
        pairs = (self.vectors, new.vectors), (self.rows, new.rows), (self.squares, new.squares), (known, new.shares)
        vectors, rows, squares, shares = map(numpy.concatenate, pairs)
        spread = main_directions(numpy.vstack([self.spread, new.spread])) if len(new.spread) else self.spread
        return Centres(new.sources, vectors, rows, squares, shares, spread)

    def compacted(self) -> "Centres":
        """These with the closest of a source merged, where it has more than its part of the room."""
        most, groups = _most(len(self.sources)), list[Ints]()
        for own in map(numpy.array, places_of(self.owners.tolist()).values()):
            groups += [own[group] for group in merged_groups(self.vectors[own], self.rows[own], most)]
        if len(groups) == len(self):
            return self
        merged = self.some(numpy.array([group[0] for group in groups]))
        for place, group in enumerate(groups):
            if len(group) > 1:
                rows, shares = self.rows[group], self.shares[group]
                merged.rows[place], merged.vectors[place] = rows.sum(), rows @ self.vectors[group] / rows.sum()
                noise = numpy.square(self.vectors[group]).sum(1) - self.squares[group]
                merged.squares[place] = numpy.square(merged.vectors[place]).sum() - (rows / rows.sum()) ** 2 @ noise
                with numpy.errstate(invalid="ignore"):
                    merged.shares[place] = rows @ numpy.nan_to_num(shares) / (rows @ ~numpy.isnan(shares))
        return merged

    def relabelled(self, now: Callable[[Source], Source | None]) -> "Centres":
        """These with sources renamed, merged or dropped. A centre goes with the last of its sources."""
        columns = places_of(map(now, self.sources))
        columns.pop(None, None)
        shares = numpy.empty((len(self), len(columns)), numpy.float32)
        for column, own in enumerate(columns.values()):
            known = self.shares[:, own]
            shares[:, column] = numpy.where(numpy.isnan(known).all(1), numpy.nan, numpy.nansum(known, 1).clip(0, 1))
        return replace(self, sources=list(columns), shares=shares).some(numpy.flatnonzero((shares > 0).any(1)))

    def by_label(self) -> "Centres":
        """These with one source for each label that has a centre, in the order of `labels`."""
        present = sorted(range(len(self.sources)), key=lambda column: self.sources[column][1])
        present = [column for column in present if (self.shares[:, column] > 0).any()]
        ordered = replace(self, sources=[self.sources[column] for column in present], shares=self.shares[:, present])
        return ordered.relabelled(lambda source: ("", source[1]))


def variance_of(total: Floats, rows: float) -> float:
    """The variance of unit vectors with this sum. A few texts that are alike say little of it, so it starts at 1."""
    return (max(rows - float(total @ total) / max(rows, 1), 0) + 1) / max(rows, 1)


def _most(sources: int) -> int:
    return min(_MOST_FOR_A_SOURCE, max(_FEWEST_FOR_A_SOURCE, _MOST_CENTRES // sources))


def _pools(sources: dict[int, Collection[Source]], counts: Counter[Source]) -> list[Ints]:
    """The rows that may share a centre: those with the same labels, or if they are too few, the same rarest one."""
    keys = {place: tuple(sorted(own, key=lambda source: (counts[source], source))) for place, own in sources.items()}
    sizes, places = Counter(keys.values()), numpy.array(list(keys))
    pools = places_of(key if sizes[key] >= LEAST_ROWS else key[:1] for key in keys.values())
    return [places[pool] for pool in pools.values()]
