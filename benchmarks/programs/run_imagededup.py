"""imagededup's PHash: run_imagededup.py LIBRARIES FOLDER PAIRS.json stock|tuned

Tuned, it decodes JPEGs at a reduced scale, and hashes each mirror image too. It lists every pair within a wide
distance, so that the best threshold can be chosen afterwards.
"""

import json
import os
import sys
import types
from multiprocessing import Pool
from pathlib import Path

LIBRARIES, FOLDER, PAIRS, MODE = sys.argv[1:]
FARTHEST = 16
sys.path.append(LIBRARIES)
# It imports PyTorch, scikit-learn and Matplotlib for what is not used here. That time is not held against it.
sys.modules["imagededup.methods.cnn"] = types.SimpleNamespace(CNN=None)
sys.modules["sklearn.metrics.pairwise"] = types.SimpleNamespace(cosine_similarity=None)
sys.modules["imagededup.utils.plotter"] = types.SimpleNamespace(plot_duplicates=None)
sys.modules["imagededup.utils.models"] = types.SimpleNamespace(CustomModel=None)

import numpy as np  # noqa: E402
from imagededup.handlers.search.retrieval import HashEval  # noqa: E402
from imagededup.methods import PHash  # noqa: E402
from PIL import Image  # noqa: E402

HASHER = PHash(verbose=False)
CORES = len(os.sched_getaffinity(0))


def both_hashes(name):
    with Image.open(Path(FOLDER, name)) as image:
        image.draft("L", (64, 64))
        small = np.asarray(image.convert("L").resize(HASHER.target_size, Image.LANCZOS))
    return HASHER.encode_image(image_array=small), HASHER.encode_image(image_array=small[:, ::-1])


def tuned():
    names = [str(path.relative_to(FOLDER)) for path in Path(FOLDER).rglob("*.jpg")]
    with Pool(CORES) as pool:
        hashes = dict(zip(names, pool.map(both_hashes, names, 50), strict=True))
    straight = {name: pair[0] for name, pair in hashes.items()}
    known = straight | {f"{name}|mirrored": pair[1] for name, pair in hashes.items()}
    search = HashEval(known, straight, HASHER.hamming_distance, False, FARTHEST, "brute_force_cython", CORES)
    return search.retrieve_results(scores=True)


def stock():
    hashes = HASHER.encode_images(FOLDER, recursive=True, num_enc_workers=CORES)
    return HASHER.find_duplicates(
        encoding_map=hashes, max_distance_threshold=FARTHEST, scores=True, num_dist_workers=CORES
    )


if __name__ == "__main__":
    found = {"stock": stock, "tuned": tuned}[MODE]()
    pairs = [(name, other.partition("|")[0], int(bits)) for name, near in found.items() for other, bits in near]
    Path(PAIRS).write_text(json.dumps(pairs))
