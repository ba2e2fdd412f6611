"""Tables and the plot."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.timing import Timed

Peers = Mapping[str, tuple[Timed, float | None]]


@dataclass
class Table:
    """Our time on each problem, and each peer's as a multiple of it."""

    title: str
    rows: dict[str, tuple[float, Peers]] = field(default_factory=dict)

    def add(self, problem: str, seconds: float, peers: Peers) -> None:
        """Each peer comes with the true relative gap of its answer, or None where that has no meaning."""
        times = {name: (replace(run, result=None), gap) for name, (run, gap) in peers.items()}  # without the models
        self.rows[problem] = (seconds, times)
        print(f"{self.title}: {' | '.join(self._cells(problem))}", flush=True)

    def ratios(self) -> dict[str, list[float]]:
        """For each peer, its time over ours on each problem."""
        names = next(iter(self.rows.values()))[1]
        return {name: [peers[name][0].seconds / ours for ours, peers in self.rows.values()] for name in names}

    def markdown(self) -> str:
        """The table, with geometric means if it has more than two rows."""
        ratios = self.ratios()
        lines = [["Problem", "svm-qp", *ratios], ["---"] * (2 + len(ratios)), *map(self._cells, self.rows)]
        if len(self.rows) > 2:
            lines.append(["**Geometric mean**", "", *(f"**{self._mean(name)}**" for name in ratios)])
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def __str__(self) -> str:
        return self.markdown()

    def _mean(self, name: str) -> str:
        """Only a lower bound if the peer was ever cut off."""
        cut_off = any(peers[name][0].cut_off for _, peers in self.rows.values())
        return "> " * cut_off + _times(statistics.geometric_mean(self.ratios()[name]))

    def _cells(self, problem: str) -> list[str]:
        ours, peers = self.rows[problem]
        cells = [problem, duration(ours)]
        for run, gap in peers.values():
            cells.append("> " * run.cut_off + _times(run.seconds / ours) + ("" if gap is None else f" ({gap:.0e})"))
        return cells


def duration(seconds: float) -> str:
    """A time in milliseconds or seconds."""
    return f"{seconds * 1e3:.{int(seconds < 0.01)}f} ms" if seconds < 1 else f"{seconds:.2f} s"


def _times(ratio: float) -> str:
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.1f}×" if ratio >= 1 else f"{ratio:.2f}×"


def plot(tables: list[Table], path: Path) -> None:
    """A line for each peer, with a dot for each problem."""
    from matplotlib.figure import Figure

    lines = {f"{table.title}: {name}": values for table in tables for name, values in table.ratios().items()}
    figure = Figure(figsize=(8, 1.2 + 0.42 * len(lines)), layout="constrained")
    ax = figure.subplots()
    for k, values in enumerate(lines.values()):
        ax.plot(values, [k] * len(values), "o", color="#0072B2", alpha=0.5, label="a problem" * (k == 0))
        mean = statistics.geometric_mean(values)
        ax.plot(mean, k, "|", color="#D55E00", markersize=20, markeredgewidth=3, label="geometric mean" * (k == 0))
    ax.axvline(1, color="black", linewidth=1)
    ax.set(xscale="log", xlabel="peer's time / svm-qp's time (right of 1, svm-qp is quicker)")
    ax.set(yticks=range(len(lines)), yticklabels=list(lines), ylim=(len(lines) - 0.5, -0.5))
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.grid(axis="x", alpha=0.3)
    ax.legend(loc="upper right", markerscale=0.7)
    figure.savefig(path, dpi=110)
