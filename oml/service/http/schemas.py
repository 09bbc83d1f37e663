"""What /v1 takes and gives, and its limits. Checks and the OpenAPI document follow from these."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from oml.model.health.report import Status
from oml.service.view import VectorsView

MAX_BODY_BYTES = 4 << 20
MAX_POINTS = 10_000
"""In one list: points, pairs or candidates."""
MAX_NUMBERS = 500_000
"""Points times features, in one list."""
MAX_JSON_DIM = 512
"""Above this a metric is tens of megabytes of JSON, and is served as .npz only."""

Point = Annotated[
    list[float] | dict[str, float | str | bool | None],
    Meta(description="A record as in the events, or numbers in the order of the features."),
]
Id = str | int | float
PointOrId = Annotated[
    list[float] | dict[str, float | str | bool | None] | Id,
    Meta(description="A point, or the id of one whose vector the instance holds."),
]
Unknown = Annotated[list[Id], Meta(description="The ids that have no vector, the query's first.")]
Source = Annotated[
    Literal["live", "snapshot"],
    Meta(description="live if this instance is learning the model, else its newest snapshot."),
]
Version = Annotated[int, Meta(description="Rises whenever the matrix may have changed.")]
SavedAt = Annotated[
    float | None, Meta(description="When that snapshot was written, in Unix seconds; null if live.")
]
Distances = Annotated[list[float], Meta(description="The roots of squared_distances.")]
Squares = Annotated[list[float], Meta(description="(x − y)ᵀA(x − y), on the scale of d.")]


class Pair(Struct, forbid_unknown_fields=True, gc=False):
    x: Point
    y: Point


class DistancesRequest(Struct, forbid_unknown_fields=True):
    pairs: Annotated[list[Pair], Meta(max_length=MAX_POINTS, description="Each has x and y.")]


class TransformRequest(Struct, forbid_unknown_fields=True):
    points: Annotated[list[Point], Meta(max_length=MAX_POINTS, description="The points to map.")]


class RankRequest(Struct, forbid_unknown_fields=True):
    query: PointOrId
    candidates: Annotated[
        list[PointOrId],
        Meta(max_length=MAX_POINTS, description="Points or ids, in your own search's order."),
    ]
    k: Annotated[
        Annotated[int, Meta(ge=1)] | None, Meta(description="How many to return. Default: all.")
    ] = None
    interleave: Annotated[
        bool, Meta(description="Mix the learned order with the given one, to compare the two.")
    ] = False
    seed: Annotated[
        Annotated[int, Meta(ge=0)] | None, Meta(description="The same seed gives the same mix.")
    ] = None
    ids: Annotated[
        Annotated[list[Id], Meta(max_length=MAX_POINTS)] | None,
        Meta(description="The ids of candidates that are points, to use what is known of them."),
    ] = None
    query_id: Annotated[Id | None, Meta(description="The same for the query.")] = None


class NearestRequest(Struct, forbid_unknown_fields=True):
    query: PointOrId
    k: Annotated[int, Meta(ge=1, le=MAX_POINTS, description="How many to return.")] = 10


class Answer(Struct):
    model: Annotated[str, Meta(description="The model's name.")]
    version: Version
    source: Source
    saved_at: SavedAt


class ModelEntry(Status, kw_only=False):
    model: Annotated[str, Meta(description="The model's name.")]
    version: Version
    source: Source
    saved_at: SavedAt
    events: Annotated[int, Meta(description="How many events it has learned.")]
    dim: Annotated[int, Meta(description="The number of features.")]
    verdict_sentence: Annotated[str, Meta(description="The verdict and its figures, in words.")]


class RejectedKey(Status, kw_only=False):
    model: Annotated[str, Meta(description="The name that its model would have.")]


class ModelsAnswer(Struct):
    models: Annotated[list[ModelEntry], Meta(description="In order of name.")]
    complete: Annotated[bool, Meta(description="False if some snapshot could not be read.")]
    rejected_keys: Annotated[
        list[RejectedKey], Meta(description="Keys with nothing but rejects, and so no model.")
    ]
    problems: Annotated[
        dict[str, str],
        Meta(description="This instance's own, such as unmatched_clicks, each with its meaning."),
    ]
    vectors: Annotated[
        VectorsView | None,
        Meta(description="Counts of items, zero vectors, unknown ids in events, and failures."),
    ]


class MetricAnswer(Answer):
    """An export, which oml.load reads. These are its main fields."""

    features: Annotated[
        list[str] | None, Meta(description="The order of the columns; null without names.")
    ]
    A: Annotated[list[list[float]], Meta(description="The Mahalanobis matrix, in your units.")]
    L: Annotated[list[list[float]], Meta(description="Its factor: A = LᵀL.")]
    centre: Annotated[list[float], Meta(description="Index (x − centre)·Lᵀ.")]
    test_point: Annotated[list[float], Meta(description="A point to check your own code with.")]
    test_transformed: Annotated[list[float], Meta(description="(test_point − centre)·Lᵀ.")]


class DistancesAnswer(Answer):
    distances: Distances
    squared_distances: Squares


class TransformAnswer(Answer):
    points: Annotated[list[list[float]], Meta(description="x·Lᵀ for each point, in order.")]


class RankAnswer(Answer):
    indices: Annotated[
        list[int],
        Meta(description="Positions in candidates, best first. Ties and unknown ids keep theirs."),
    ]
    distances: Annotated[
        list[float | None],
        Meta(description="Null without a vector. With ids, the order rests on more than these."),
    ]
    squared_distances: Annotated[list[float | None], Meta(description="Their squares.")]
    unknown: Unknown
    ids: Annotated[
        list[Id | None] | UnsetType, Meta(description="In the new order, if any were given.")
    ] = UNSET
    teams: Annotated[
        list[str] | UnsetType,
        Meta(description="If interleaved: learned or base, for each. Log them with the page."),
    ] = UNSET


class NearestAnswer(Answer):
    ids: Annotated[list[str], Meta(description="Nearest first. None if the query has no vector.")]
    distances: Distances
    squared_distances: Squares
    unknown: Unknown


class ErrorAnswer(Struct):
    error: Annotated[str, Meta(description="The cause, and what to do about it.")]
    field: Annotated[
        str | None, Meta(description="The parameter, header or part of the body at fault.")
    ]
