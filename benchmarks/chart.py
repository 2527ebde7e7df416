"""Time per row against batch size, one panel a workload."""

import math
from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator, StrMethodFormatter

from benchmarks.contest import BUILTIN, PLUGIN, PLUGIN_AVX2
from benchmarks.sections import PEER_LABELS
from ort_treeop.files import atomic_output

Sweep = Mapping[int, Mapping[str, float]]

PANELS_ACROSS = 3
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_PEER_LOOKS = [("#e69f00", "s"), ("#009e73", "^"), ("#cc79a7", "D"), ("#d55e00", "v")]
STYLES = {
    PLUGIN: {"color": "#0072b2", "marker": "o", "linewidth": 2.5, "zorder": 3},
    PLUGIN_AVX2: {"color": "#56b4e9", "marker": "o", "linewidth": 1.2, "linestyle": "--"},
    BUILTIN: {"color": "black", "marker": "o", "linewidth": 1.8},
} | {
    label: {"color": color, "marker": marker, "linewidth": 1.2}
    for label, (color, marker) in zip(PEER_LABELS, _PEER_LOOKS, strict=True)
}


def draw_chart(sweeps: Mapping[str, Sweep], path: Path) -> None:
    across = min(PANELS_ACROSS, len(sweeps))
    down = math.ceil(len(sweeps) / across)
    figure = Figure(figsize=(max(7, 3.5 * across), 3 * down + 0.7), layout="constrained")
    lines = {}
    for place, (name, sweep) in enumerate(sweeps.items(), start=1):
        panel = figure.add_subplot(down, across, place, xscale="log", yscale="log")
        panel.set_title(name, fontsize="medium")
        for label, style in STYLES.items():
            if sizes := [size for size, times in sweep.items() if label in times]:
                per_row = [sweep[size][label] / size * 1e6 for size in sizes]
                (lines[label],) = panel.plot(sizes, per_row, markersize=3.5, **style)
        panel.set_xticks([10**power for power in range(7)])
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        panel.xaxis.set_minor_locator(NullLocator())
        panel.yaxis.set_minor_locator(NullLocator())
        panel.grid(color="0.9")
        panel.spines[["top", "right"]].set_visible(False)
    labels = [label for label in STYLES if label in lines]
    handles = [lines[label] for label in labels]
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    figure.supxlabel("Rows per call")
    figure.supylabel("Microseconds per row (lower is faster)")
    # A fixed salt and no date keep the file the same when the figures are.
    with matplotlib.rc_context({"svg.hashsalt": "ort-treeop"}), atomic_output(path) as draft:
        figure.savefig(draft, metadata={"Date": None})
