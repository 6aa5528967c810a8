"""What happened to an image's pixels, and what that makes of its annotations."""

from collections.abc import Mapping

from msgspec import Struct

from shardwright.model.geometry import Geometry, Size
from shardwright.model.options.build import BuildOptions
from shardwright.model.rejects import Concern, Reason, Reject, Rejected

FOUND, WRITTEN, CLIPPED, CUT_FROM_COPIES = "found", "written", "clipped", "cut away from further copies"
FAULTS = (Reason.NO_AREA, Reason.OFF_THE_PICTURE, Reason.BAD_ANNOTATION, Reason.LOST_IMAGE)


class Scene(Struct, frozen=True):
    turn: Geometry  # from the pixels as stored to the upright picture
    geometry: Geometry  # from the upright picture to the record's
    class_ids: Mapping[str, int]
    options: BuildOptions

    def from_size(self, stated: Size | None, what: str) -> tuple[Geometry, tuple[Concern, ...]]:
        """From the picture that was annotated to the record's. Its size tells whether that was upright."""
        stored, upright = self.turn.source_size, self.turn.size
        if stated and stated not in (stored, upright):
            sizes = "{}x{}, and the image is {}x{}".format(*stated, *upright)
            raise Reject(Reason.WRONG_SIZE, f"{what} {sizes}; correct whichever was resized")
        if stated == stored != upright:
            return self.turn.then(self.geometry), ()
        is_known = self.turn.is_identity or (stated and stored != upright)
        return self.geometry, () if is_known else (_TAKEN_AS_UPRIGHT,)


class Placed(Struct, gc=False):
    """What is to be told of one record's annotations."""

    classes: list[str] = []  # one for each object
    clipped: int = 0
    box_sides: list[int] = []  # the square root of each box's area, in pixels
    dropped: list[Rejected] = []  # each is named by its place in its file
    concerns: tuple[Concern, ...] = ()


_TAKEN_AS_UPRIGHT = Concern(
    "had an EXIF turn, and annotations that do not show whether they were drawn before or after it",
    "They were taken as drawn on the upright picture: check them in report.html.",
)
