"""How well ground patches find their own aerial patch among all the others, as in the paper's Table III."""

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.io.pairs import PairSet
from crossview_localiser.measurement.embedding import DualEncoder


def score_encoder(encoder: DualEncoder, pairs: PairSet) -> dict[str, float]:
    ground, aerial = [], []
    for start in range(0, len(pairs), 32):
        patches = pairs.batch(range(start, min(start + 32, len(pairs))), encoder.geometry)
        ground.append(encoder.ground(patches[0]))
        aerial.append(encoder.aerial(patches[1]))
    return retrieval_scores(np.concatenate(ground), np.concatenate(aerial))


def retrieval_scores(ground: Array, aerial: Array) -> dict[str, float]:
    """Percentages, for matched unit vectors (n, d). A tie counts against the true match."""
    count, ranks, gaps = len(ground), [], []
    for index, query in enumerate(ground):
        similarity = aerial @ query
        ranks.append(np.count_nonzero(similarity >= similarity[index]))
        gaps.append(similarity[index] - (similarity.sum() - similarity[index]) / (count - 1))
    tops = {"top_1": 1, "top_5": 5, "top_1_percent": max(1, count // 100), "top_20_percent": max(1, count // 5)}
    shares = {name: 100 * float(np.mean(np.array(ranks) <= top)) for name, top in tops.items()}
    return {"pairs": count, **shares, "similarity_separation": float(np.mean(gaps))}
