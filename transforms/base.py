"""Names for Beam's types. Beam reads annotations as element types, and warns of any that it cannot use."""

from typing import Any, TypeAlias

import apache_beam as beam

Elements: TypeAlias = Any  # a PCollection
Pair: TypeAlias = Any  # two of them


class Transform(beam.PTransform):  # type: ignore[type-arg]
    pass
