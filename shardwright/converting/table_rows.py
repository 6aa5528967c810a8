"""--each-row: the records of one image's rows, from one conversion of it."""

from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from shardwright.converting.convert import Conversion, EncodedRecord
from shardwright.converting.expand import variants_of, with_variants
from shardwright.core import activity
from shardwright.core.sample import Sample
from shardwright.updating.index import partner_versions


def records_of_rows(
    sample: Sample, data: bytes | None, conversion: Conversion
) -> Iterator[tuple[Sample, EncodedRecord]]:
    """Only an augmented copy, or a row with another partner, needs another conversion. Raises Reject."""
    activity.working_on(conversion.source.root.path(sample.name))
    wanted = with_variants(sample, variants_of(sample, [*conversion.before_resize, *conversion.after_resize]))
    for _, alike in groupby(wanted, lambda each: (each.copy, partner_versions(each))):
        images = None
        for own in alike:
            images = images or conversion.of_file(own, data)
            yield own, conversion.encode_record(replace(images, loaded=replace(images.loaded, sample=own)))
