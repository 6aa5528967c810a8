"""img2dataset on local files, with its hashing and EXIF extraction off and a shard for each process to take."""

import os

from common import OUTPUT, SHARDS, SIDE, labelled_files
from img2dataset import download

if __name__ == "__main__":
    files = labelled_files()
    with open(f"{OUTPUT}/list.csv", "w") as listing:
        listing.writelines(["url,label\n", *(f"file://{path},{label}\n" for path, label in files)])
    download(
        f"{OUTPUT}/list.csv",
        input_format="csv",
        save_additional_columns=["label"],
        output_folder=f"{OUTPUT}/shards",
        output_format="webdataset",
        image_size=SIDE,
        resize_mode="center_crop",
        encode_quality=95,
        processes_count=os.cpu_count(),
        thread_count=2,
        number_sample_per_shard=-(-len(files) // min(SHARDS, 2 * os.cpu_count())),
        compute_hash=None,
        extract_exif=False,
        disallowed_header_directives=[],
    )
