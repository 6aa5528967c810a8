"""What passes between a target and those who read it back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

_BOX_FORMS = ("xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw")
MIN_VISIBLE = 0.25  # of a box that a reader's resize cuts, as a build's default
BOX_FORMATS = (*_BOX_FORMS, *(f"rel_{form}" for form in _BOX_FORMS))  # as Keras names them


class Fitting(NamedTuple):
    """Where `load` puts a picture: a point goes to `point * scale + shift`. Each is a float tensor of (y, x)."""

    source: Any
    scale: Any
    shift: Any
    size: Any


class Loading(NamedTuple):
    class_count: int
    box_format: str
    fitting: Fitting
    is_resized: bool
    one_hot: bool = False


class Exported(NamedTuple):
    """One record's target, as files hold it."""

    label: Sequence[str | float] = ()
    captions: Sequence[str] = ()
    mask: bytes = b""  # a PNG
    objects: Sequence[dict[str, Any]] = ()  # as COCO's annotations, without their ids
    point_names: Sequence[tuple[int, tuple[str, ...]]] = ()  # by class
