"""The `ST_*` functions, on whole columns. A geometry is its well-known text, such as `POINT (1 2)`."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.clients.failures import needs_extra
from shardmill.query.presto.signatures import SIGNATURES

with needs_extra("geometry"):
    import shapely

_SEGMENTS_PER_QUARTER_CIRCLE = 24
_TYPES = {"geometry": pa.string(), "double": pa.float64(), "long": pa.int64(), "boolean": pa.bool_()}


def _bound(place: int, shapes: Any) -> Any:
    return shapely.bounds(shapes)[:, place]


def _exterior_ring(shapes: Any) -> Any:
    """Well-known binary has no rings, so the round trip makes each a line string."""
    return shapely.from_wkb(shapely.to_wkb(shapely.get_exterior_ring(shapes)))


_SAME_NAME = "area boundary centroid contains crosses difference disjoint distance envelope equals intersection"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(shapely, name) for name in f"{_SAME_NAME} intersects length overlaps touches within".split()},
    **{name: lambda shapes: shapes for name in ("astext", "geometryfromtext", "linefromtext", "polygon")},
    **{name: partial(_bound, place) for place, name in enumerate(("xmin", "ymin", "xmax", "ymax"))},
    "point": shapely.points,
    "buffer": partial(shapely.buffer, quad_segs=_SEGMENTS_PER_QUARTER_CIRCLE),
    "symdifference": shapely.symmetric_difference,
    "exteriorring": _exterior_ring,
    "startpoint": partial(shapely.get_point, index=0),
    "endpoint": partial(shapely.get_point, index=-1),
    "relate": lambda *columns: list(map(shapely.relate_pattern, *columns)),
    "isclosed": shapely.is_closed,
    "isempty": shapely.is_empty,
    "isring": shapely.is_ring,
    "coorddim": shapely.get_coordinate_dimension,
    "dimension": shapely.get_dimensions,
    "numpoints": shapely.get_num_coordinates,
    "numinteriorring": shapely.get_num_interior_rings,
    "x": shapely.get_x,
    "y": shapely.get_y,
}


def _shapes(texts: Any) -> Any:
    """Read each distinct text once. Open rings are closed and crossing ones untangled, and other text gives None."""
    encoded = texts.fill_null("").combine_chunks().dictionary_encode()
    shapes = shapely.from_wkt(encoded.dictionary.to_numpy(zero_copy_only=False), on_invalid="fix")
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid])
    return shapes[encoded.indices.to_numpy()]


def function(name: str) -> Callable[..., object]:
    compute, signature = _FUNCTIONS[name.removeprefix("st_")], SIGNATURES[name]

    def on_columns(*columns: Any) -> object:
        present = reduce(pc.and_, map(pc.is_valid, columns)).to_numpy().copy()
        operands = []
        for column, kind in zip(columns, signature.parameters, strict=True):
            operands.append(_shapes(column.cast(pa.string())) if kind == "geometry" else column.to_numpy())
            present &= ~shapely.is_missing(operands[-1])
        found = compute(*(each[present] for each in operands))
        if signature.result == "geometry":
            found = shapely.to_wkt(found, rounding_precision=-1)
        results = pa.array(found, from_pandas=True).cast(_TYPES[signature.result])
        return results.take(pa.array(present.cumsum() - 1, mask=~present))

    return on_columns
