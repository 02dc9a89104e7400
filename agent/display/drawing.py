"""A LangGraph graph as SVG, with no web service: the nodes in a row, and the other edges in lanes above and below."""

from dataclasses import dataclass
from itertools import accumulate

from langchain_core.runnables.graph import Graph
from langgraph.constants import END, START
from markupsafe import Markup

from reflectory.ledger.display.markup import renderer
from reflectory.nodes.runtime.node import PHASES

_GAP, _HALF_HEIGHT, _LANE, _PORT, _LETTER, _DOT = 17, 14, 15, 12, 6.6, 10
_render = renderer("reflectory.display")


@dataclass(frozen=True)
class _Box:
    name: str
    x: float
    width: float

    @property
    def middle(self) -> float:
        return self.x + self.width / 2

    @property
    def half_height(self) -> float:
        return _DOT / 2 if self.name in (START, END) else _HALF_HEIGHT


@dataclass(frozen=True)
class _Route:
    """All the edges that leave one node for nodes other than the next. `side` is -1 above the row and 1 below."""

    source: _Box
    side: int
    lane: int
    targets: list[_Box]

    @property
    def y(self) -> float:
        return self.side * (_HALF_HEIGHT + 8 + self.lane * _LANE)

    @property
    def start(self) -> float:
        return self.source.middle + self._heading(self.targets[0]) * (self.source.width / 2 - _DOT)

    def end(self, target: _Box) -> float:
        """An outer lane lands further along, so that it crosses no inner one."""
        return target.middle + self._heading(target) * min((self.lane - 1) * _PORT, target.width / 2 - _DOT / 2)

    @property
    def stems(self) -> list[float]:
        return [self.start, *map(self.end, self.targets)]

    def _heading(self, target: _Box) -> int:
        return 1 if target.x > self.source.x else -1


def graph_svg(graph: Graph, *, standalone: bool = False) -> Markup:
    """Inline, it takes the colour of the text around it. A `standalone` file brings its own background."""
    names = sorted(graph.nodes, key=lambda name: (name == END) - (name == START))
    widths = [_DOT if name in (START, END) else round(max(len(name) * _LETTER, 26) + 16) for name in names]
    lefts = accumulate((width + _GAP for width in widths), initial=_GAP // 2)
    boxes = {name: _Box(name, left, width) for name, left, width in zip(names, lefts, widths, strict=False)}
    steps, jumps = [], {name: list[_Box]() for name in names}
    for edge in graph.edges:
        if names.index(edge.target) == names.index(edge.source) + 1:
            steps.append((boxes[edge.source], boxes[edge.target], edge.conditional))
        else:
            jumps[edge.source].append(boxes[edge.target])
    routes: list[_Route] = []
    leaving = [(boxes[name], targets) for name, targets in jumps.items() if targets]
    for source, targets in sorted(leaving, key=lambda jump: max(abs(box.x - jump[0].x) for box in jump[1])):
        choices = [_routed(source, targets, side, routes) for side in (-1, 1)]
        routes.append(min(choices, key=lambda choice: choice[0])[1])
    heights = [-_HALF_HEIGHT - 26, _HALF_HEIGHT + 26, *(route.y for route in routes)]
    svg = _render(
        "graph",
        boxes=list(boxes.values()),
        ends=(START, END),
        phases=[box for box in boxes.values() if box.name in PHASES],
        steps=steps,
        routes=routes,
        top=min(heights) - 10,
        height=max(heights) - min(heights) + 20,
        width=sum(widths) + _GAP * len(widths),
        standalone=standalone,
    )
    return Markup(svg)


def _routed(source: _Box, targets: list[_Box], side: int, others: list[_Route]) -> tuple[int, _Route]:
    """The route in the nearest free lane of this side, and how many lines it crosses."""
    places = [box.middle for box in (source, *targets)]
    under = [o for o in others if o.side == side and min(o.stems) <= max(places) and min(places) <= max(o.stems)]
    route = _Route(source, side, 1 + max((other.lane for other in under), default=0), targets)
    return sum(min(other.stems) < x < max(other.stems) for other in under for x in route.stems), route
