"""Run a model's graphs in sessions, of which only the most recently used are kept."""

import collections
import dataclasses
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.columns.terms import is_terms_input, read_terms_input
from ort_treeop.compiled import binding
from ort_treeop.conversion.writer.inputs import BASE_MARGIN
from ort_treeop.data.cells import FEW_ROWS, CellError
from ort_treeop.data.documents import TermCounter
from ort_treeop.data.features import Features
from ort_treeop.data.plan import Feed
from ort_treeop.forest.nodes import is_tree_node
from ort_treeop.metadata import REFUSED, Metadata, read_metadata
from ort_treeop.runtime.loans import lending
from ort_treeop.runtime.reports import KernelReport
from ort_treeop.runtime.session import BoundSession, SessionError
from ort_treeop.serving.makers import GraphMaker, Request
from ort_treeop.serving.narrowing import narrow
from ort_treeop.serving.outputs import Method
from ort_treeop.serving.pieces import piece_rows
from ort_treeop.serving.signature import read_input, read_inputs, widest_row

BATCH_BYTES = 2**23
"""Rows are run in batches whose widest value takes about this much."""
BRIEF_SHARE = 2**14
"""A run of this share of a piece takes microseconds, and keeps the GIL: another thread that took it
could hold it for milliseconds."""
MOST_SESSIONS = 16
"""So many are kept for one model, besides that of its plain graph."""
MOST_BACKGROUNDS, BACKGROUND_BYTES = 4, 2**28
"""Among those, so many may hold a background. Earlier ones go once all together take this much."""


class ServedGraph:
    """This is one graph in its session."""

    def __init__(
        self,
        model: onnx.ModelProto,
        metadata: Metadata | None,
        maker: GraphMaker,
        threads: int | None,
    ) -> None:
        self.metadata = metadata
        self.features = Features(
            read_inputs(model.graph),
            metadata,
            takes_category_values=maker.category_values,
            find_absent=maker.absent_value,
        )
        offered = model.graph.input if metadata and metadata.base_margin != "none" else ()
        self.offsets = next((read_input(v) for v in offered if v.name == BASE_MARGIN), None)
        # Only a graph that we have just lowered has such inputs.
        texts = filter(is_terms_input, model.graph.input if maker.follows_types else ())
        self.term_counters = {each.name: TermCounter(read_terms_input(each)) for each in texts}
        self.places: NDArray[np.intp] | None = None
        """If the graph takes only the columns that its trees read, each column's place there."""
        # ONNX Runtime then keeps no copy of the trees.
        with lending(model, is_tree_node, maker.held) as light:
            self.session = BoundSession(light, threads)
        self._run = self.session.session.run
        self._row_bytes, self._piece_rows = widest_row(model), piece_rows(model, maker.held)
        self._tensor_outputs = [
            v.name for v in model.graph.output if v.type.HasField("tensor_type")
        ]
        self._refusal = metadata.refusal if metadata else None

    def batch_rows(self, n_columns: int) -> int:
        """Say how many rows to run at once. A graph need not declare their width, `n_columns`."""
        fitting = BATCH_BYTES // max(self._row_bytes, 8 * n_columns)
        return max(1, min(fitting, self._piece_rows))

    def run(self, method: Method, feed: Feed) -> Any:
        try:
            if self._refusal is None:
                results = self._run(method.outputs, feed)
            else:
                *results, refused = self._run([*method.outputs, REFUSED], feed)
        except (RuntimeError, UnicodeError) as error:
            raise SessionError("run", str(error)) from error
        if self._refusal is not None and refused.any():
            raise CellError(int(refused.argmax()), self._refusal)
        return method.finish(*results)

    def shortcut(self, method: Method, reader: binding.RowReader) -> Callable[[Any], Any]:
        """Compile `run` on what a reader reads. The result gives None where `run` would raise."""
        may_refuse, name = self._refusal is not None, self.features.inputs[0].name
        outputs = [*method.outputs, REFUSED] if may_refuse else method.outputs
        return binding.Shortcut(
            self.session.session,
            reader,
            [name],
            outputs,
            [*outputs, *(each for each in self._tensor_outputs if each not in outputs)],
            set(outputs) <= set(self._tensor_outputs),  # A run would append to a sequence.
            may_refuse,
            method.finish,
            method.picks,
            min(self.batch_rows(0), self._piece_rows // BRIEF_SHARE, FEW_ROWS),
        ).answer

    def run_in_pieces(self, method: Method, feeds: Iterable[Feed]) -> Iterator[Any]:
        """Yield the answers for feeds, which are cut further if they were for a quicker graph."""
        done, step = 0, self._piece_rows
        for feed in feeds:
            n_rows = len(feed[self.features.inputs[0].name])
            for start in range(0, max(1, n_rows), step):
                piece = feed
                if n_rows > step:
                    piece = {name: rows[start : start + step] for name, rows in feed.items()}
                try:
                    yield self.run(method, piece)
                except CellError as error:
                    raise error.after(done + start) from None
            done += n_rows


class Sessions:
    """This is the one cache of a model's sessions. `plain` is its graph for `Request()`."""

    def __init__(self, maker: GraphMaker, threads: int | None, plain: onnx.ModelProto) -> None:
        self._maker, self._threads = maker, threads
        self.plain = ServedGraph(plain, maker.metadata, maker, threads)
        self._others = collections.OrderedDict[tuple[Request, bool], ServedGraph | None]()
        self._earlier_calls: list[int] = []
        self._lock = threading.Lock()

    def get(self, request: Request) -> ServedGraph:
        graph = self.plain if request == Request() else self._cached(request, False)
        assert graph is not None
        return graph

    def narrowed(self) -> ServedGraph | None:
        """Give the plain graph for only those columns that its trees read, if it can be made."""
        return self._cached(Request(), True)

    def kernels(self) -> list[KernelReport]:
        """Report on the graphs that give answers."""
        reports = self.plain.session.kernels()
        for number, earlier in enumerate(self._earlier_calls):
            calls = reports[number].calls - earlier
            reports[number] = dataclasses.replace(reports[number], calls=calls)
        with self._lock:
            others = [g for (request, _), g in self._others.items() if g and not request.output]
        return reports + [report for graph in others for report in graph.session.kernels()]

    def forget_calls(self) -> None:
        self._others.clear()
        self._earlier_calls = [kernel.calls for kernel in self.plain.session.kernels()]

    def _cached(self, request: Request, is_narrow: bool) -> ServedGraph | None:
        key = request, is_narrow
        with self._lock:
            if key not in self._others:
                self._others[key] = self._serve(request, is_narrow)
                if len(self._others) > MOST_SESSIONS:
                    self._others.popitem(last=False)
                self._drop_earlier_backgrounds()
            self._others.move_to_end(key)
            return self._others[key]

    def _drop_earlier_backgrounds(self) -> None:
        count = size = 0
        for key, graph in reversed(list(self._others.items())):
            background = key[0].background
            if graph is None or background is None or background.table is None:
                continue
            count += 1
            # The key holds the table, and so does ONNX Runtime.
            size += 2 * background.table.nbytes
            size += sum(kernel.table_bytes for kernel in graph.session.kernels())
            if count > MOST_BACKGROUNDS or (count > 1 and size > BACKGROUND_BYTES):
                del self._others[key]

    def _serve(self, request: Request, is_narrow: bool) -> ServedGraph | None:
        model = self._maker.graph(request)
        places = narrow(model) if is_narrow else None
        if is_narrow and places is None:
            return None
        graph = ServedGraph(model, read_metadata(model), self._maker, self._threads)
        graph.places = places
        return graph
