"""Answer on a user's rows as the model's trainer would."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.conversion.writer.background import BACKGROUND, Background, Scale
from ort_treeop.conversion.writer.explaining import CONTRIBUTIONS, LEAVES
from ort_treeop.conversion.writer.inputs import BASE_MARGIN
from ort_treeop.data.cells import CellError
from ort_treeop.data.own_values import OwnValues
from ort_treeop.data.plan import Feed, FeedPlan, Match, SparseFeedPlan, match, read_offsets
from ort_treeop.data.rows import view
from ort_treeop.data.sparse import SparseTable
from ort_treeop.data.sparse_row import ReadRows, sparse_reader
from ort_treeop.data.table import RecordTable, Table
from ort_treeop.errors import TreeOpError
from ort_treeop.explain.explanation import Explanation
from ort_treeop.serving.explaining import check_background_size, explanation_of, with_table
from ort_treeop.serving.makers import GraphMaker, Request
from ort_treeop.serving.outputs import Method, join
from ort_treeop.serving.sessions import ServedGraph, Sessions
from ort_treeop.serving.variants import Forms

_MOST_SCHEMAS = 16

_Shortcut = Callable[[Any], Any]
"""It gives one method's answer for plain rows of one schema, and None for anything else."""


class _Route(NamedTuple):
    """How the rows of one schema are answered."""

    schema: Any
    forms: Forms | None
    graph: ServedGraph
    plan: FeedPlan | SparseFeedPlan
    batch_rows: int
    found: Match
    shortcuts: dict[str, _Shortcut | None]
    """Each method gets one when it is first called."""
    own_values: OwnValues
    narrow: "_Route | None" = None
    """A quicker way for sparse rows without offsets."""


class LoadedModel:
    """`plain` is the maker's graph for `Request()`, if the caller has made it already."""

    def __init__(
        self, maker: GraphMaker, threads: int | None, plain: onnx.ModelProto | None = None
    ) -> None:
        plain = maker.plain_graph() if plain is None else plain
        self.maker, self.metadata, self.threads = maker, maker.metadata, threads
        self.sessions = Sessions(maker, threads, plain)
        self.outputs, self.features = maker.outputs(plain.graph), self.sessions.plain.features
        self._routes: tuple[_Route, ...] = ()
        self._shortcuts: dict[str, list[_Shortcut]] = {name: [] for name in self.outputs.methods}

    def answer(self, name: str, rows: Any, base_margin: Any = None) -> Any:
        """What Predictor's method of this name gives."""
        if base_margin is None:
            for shortcut in self._shortcuts[name]:
                if (found := shortcut(rows)) is not None:
                    return found
        return self.run(self.outputs.methods[name], rows, base_margin, name)

    def run(
        self, method: Method, rows: Any, base_margin: Any = None, name: str | None = None
    ) -> Any:
        """With the method's `name`, later rows of the same schema may take a shortcut."""
        table = view(rows, self.features)
        route = self._route(table)
        if route.narrow is not None and base_margin is None:
            route = route.narrow
        if name is not None and name not in route.shortcuts:
            route.shortcuts[name] = self._shortcut(method, route, table)
            self._list_shortcuts()
        graph = route.graph if base_margin is None else self._graph(route, base_margin)
        return self._answer(method, graph, route, table, base_margin)

    def output(
        self, name: str, rows: Any, base_margin: Any = None, scale: Scale | None = None
    ) -> NDArray[Any]:
        """Give an output that is not among the answers, from a graph of its own.

        scale: it is an output of the graphs for a background on this scale.
        """
        table = view(rows, self.features)
        route = self._route(table)
        background = scale and self._without_table(scale, table)
        graph = self._graph(route, base_margin, name, background)
        return self._answer(Method([name], np.asarray), graph, route, table, base_margin)

    def explain(
        self, rows: Any, base_margin: Any = None, background: Any = None, scale: Scale = "margin"
    ) -> Explanation:
        table, method = view(rows, self.features), Method([CONTRIBUTIONS], np.asarray)
        route = self._route(table)
        prepared = None
        if background is not None:
            prepared = self._background(background, self._without_table(scale, table))
        graph = self._graph(route, base_margin, CONTRIBUTIONS, prepared)
        values = self._answer(method, graph, route, table, base_margin)
        assert graph.metadata is not None
        return explanation_of(values, graph.metadata, *route.own_values.read(table))

    def apply(self, rows: Any) -> NDArray[np.int32]:
        return self.output(LEAVES, rows)

    def feeds(self, rows: Any) -> Iterator[Feed]:
        """Yield the graph's inputs for these rows, a batch at a time."""
        table = view(rows, self.features)
        route = self._route(table)
        return self._feeds(route.graph, route, table, None)

    def to_onnx(self) -> onnx.ModelProto:
        return self.maker.to_onnx()

    def forget_calls(self) -> None:
        """Start afresh, after calls that were not the user's."""
        self._routes = ()
        self._list_shortcuts()
        self.sessions.forget_calls()

    def _graph(
        self,
        route: _Route,
        base_margin: Any,
        output: str | None = None,
        background: Background | None = None,
    ) -> ServedGraph:
        has_offsets = self.metadata is not None and self.metadata.base_margin != "none"
        offsets = has_offsets and base_margin is not None
        return self.sessions.get(Request(route.forms, offsets, output, background))

    def _without_table(self, scale: Scale, table: Table) -> Background:
        return Background(scale, None if self.features.count else match(self.features, table).width)

    def _background(self, rows: Any, wanted: Background) -> Background:
        """Read background rows by their own columns' types, as far as the trees' input."""
        with _in_background():
            table = view(rows, self.features)
            route = self._route(table)
            if (width := self._without_table(wanted.scale, table).width) != wanted.width:
                raise TreeOpError(f"it has {width} columns, but the rows have {wanted.width}")
            check_background_size(table.n_rows)
        graph, parts = self._graph(route, None, BACKGROUND, wanted), []
        with _in_background():
            feeds = self._feeds(graph, route, table, None)
            for part in graph.run_in_pieces(Method([BACKGROUND], np.asarray), feeds):
                check_background_size(table.n_rows, part.shape[1])
                parts.append(part)
        return with_table(wanted, join(parts))

    def _answer(
        self, method: Method, graph: ServedGraph, route: _Route, table: Table, base_margin: Any
    ) -> Any:
        offsets = None
        if base_margin is not None:
            offsets = read_offsets(base_margin, table.n_rows, graph.offsets)
        if table.n_rows <= route.batch_rows and graph is route.graph:
            return graph.run(method, self._feed(graph, route, table, offsets, 0, table.n_rows))
        return join(list(graph.run_in_pieces(method, self._feeds(graph, route, table, offsets))))

    def _feeds(
        self, graph: ServedGraph, route: _Route, table: Table, offsets: NDArray[Any] | None
    ) -> Iterator[Feed]:
        for start in range(0, max(1, table.n_rows), route.batch_rows):
            stop = min(start + route.batch_rows, table.n_rows)
            yield self._feed(graph, route, table, offsets, start, stop)

    def _feed(
        self,
        graph: ServedGraph,
        route: _Route,
        table: Table,
        offsets: NDArray[Any] | None,
        start: int,
        stop: int,
    ) -> Feed:
        try:
            inputs = route.plan.feed(table, start, stop)
        except CellError as error:
            raise error.after(start) from None
        for name, counter in graph.term_counters.items():
            texts = table.read(route.found.positions[counter.column], start, stop)
            inputs[name] = counter.matrix(texts.tolist())
        return inputs if offsets is None else inputs | {BASE_MARGIN: offsets[start:stop]}

    def _route(self, table: Table) -> _Route:
        schema = type(table), table.schema
        for route in self._routes:
            if route.schema == schema:
                return route
        found = match(self.features, table)
        forms, prepare = self.maker.variants.choose(found.types)
        graph = self.sessions.get(Request(forms))
        plan = FeedPlan(graph.features, table, found, prepare)
        batch_rows, own_values = graph.batch_rows(found.width), OwnValues(self.features, found)
        route = _Route(schema, forms, graph, plan, batch_rows, found, {}, own_values)
        if isinstance(table, SparseTable) and forms is None and prepare is None:
            route = route._replace(narrow=self._narrowed(route, table, found))
        self._routes = (route, *self._routes[: _MOST_SCHEMAS - 1])
        self._list_shortcuts()
        return route

    def _narrowed(self, route: _Route, table: SparseTable, found: Match) -> _Route | None:
        """Give None where a cell could be refused, as only the whole row can name its column."""
        kinds = self.features.inputs[0].dtype.kind, table.matrix.dtype.kind
        can_refuse = found.codecs or not self.features.may_round
        if can_refuse or kinds[0] != "f" or kinds[1] not in "biuf":
            return None
        if (graph := self.sessions.narrowed()) is None or graph.places is None:
            return None
        plan = SparseFeedPlan(graph.features.inputs[0], graph.places, found.rounds)
        return route._replace(graph=graph, plan=plan, batch_rows=graph.batch_rows(0), shortcuts={})

    def _list_shortcuts(self) -> None:
        """Make new lists, as other threads may be going through the old ones."""
        made = [(route.narrow or route).shortcuts for route in self._routes]
        self._shortcuts = {
            name: [shortcut for each in made if (shortcut := each.get(name))]
            for name in self.outputs.methods
        }

    def _shortcut(self, method: Method, route: _Route, table: Table) -> _Shortcut | None:
        graph, plan = route.graph, route.plan
        if isinstance(plan, SparseFeedPlan):
            assert isinstance(table, SparseTable)
            read = sparse_reader(plan, table, self.features)
            return read and _running(graph, method, read, {})
        reader = plan.row_reader(table, route.batch_rows)
        if reader is None:
            return None
        if not graph.term_counters:
            return graph.shortcut(method, reader)
        if not isinstance(table, RecordTable):
            return None
        positions, counters = route.found.positions, graph.term_counters
        keys = {name: table.keys[positions[counter.column]] for name, counter in counters.items()}
        return _running(graph, method, reader.read, keys)


def _running(
    graph: ServedGraph, method: Method, read: ReadRows, text_keys: Mapping[str, Any]
) -> _Shortcut:
    """Make a shortcut in Python. `text_keys` has the records' key for each input of terms."""

    def shortcut(rows: Any) -> Any:
        if (matrix := read(rows)) is None:
            return None
        feed = {graph.features.inputs[0].name: matrix}
        for name, key in text_keys.items():
            texts = [rows[key]] if type(rows) is dict else [record[key] for record in rows]
            feed[name] = graph.term_counters[name].matrix(texts)
        return graph.run(method, feed)

    return shortcut


@contextlib.contextmanager
def _in_background() -> Iterator[None]:
    """Keep a fault of the background from passing for one of the explained rows."""
    try:
        yield
    except TreeOpError as error:
        raise TreeOpError(f"the background is refused: {error}") from error
