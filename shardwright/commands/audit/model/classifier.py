"""How likely a label is to be wrong, by linear discriminant analysis of the embeddings.

It is fitted from sums, so it never holds the embeddings. Each image is judged by the classifier of the other folds.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

FOLDS = 20
LEAST_WITNESSES = 5  # examples of a class in the other folds; with fewer it is neither judged nor suggested
_SHRINKAGES = (0.03, 0.1, 0.3, 0.6, 1.2, 2.5)  # of the mean variance of a component
_SHARPNESSES = 2.0 ** np.arange(-4, 3, 0.25)
_ERROR_RATES = np.geomspace(0.002, 0.4, 30)


class Sums(NamedTuple):
    """Of the examples of each fold."""

    counts: np.ndarray  # fold, class
    totals: np.ndarray  # fold, class, component
    squares: np.ndarray  # fold, component, component


class Labelled(NamedTuple):
    """A row for each example."""

    vectors: np.ndarray
    labels: np.ndarray
    folds: np.ndarray


class Discriminant(NamedTuple):
    """Made without one fold, for that fold."""

    weights: np.ndarray  # component, class
    offsets: np.ndarray
    shares: np.ndarray  # of each class among the examples; 0 if it has too few witnesses


class Verdicts(NamedTuple):
    """A value for each example."""

    is_judged: np.ndarray
    log_odds: np.ndarray  # that its label is wrong
    rivals: np.ndarray  # the likeliest other class
    is_outscored: np.ndarray  # by that class


@dataclass(frozen=True)
class Classifier:
    discriminants: list[Discriminant]
    sharpness: float  # turns scores into log probabilities
    error_rate: float  # the share of labels that were given without regard to the image

    @classmethod
    def fitted(cls, sums: Sums, sample: Labelled) -> Self:
        """The three settings are those under which the sample's labels are likeliest.

        So where classes differ little, or not at all, it takes more to suspect a label.
        """
        candidates = []
        for discriminants in zip(*(_discriminants(sums, fold) for fold in range(FOLDS)), strict=True):
            likelihood, sharpness, error_rate = _calibrated(list(discriminants), sample)
            candidates.append((likelihood, cls(list(discriminants), sharpness, error_rate)))
        return max(candidates, key=lambda each: each[0])[1]

    def judge(self, examples: Labelled) -> Verdicts:
        scores, shares = _scores(self.discriminants, examples)
        rows, own_share = np.arange(len(scores)), shares[np.arange(len(scores)), examples.labels]
        is_judged = (own_share > 0) & (own_share < 1)
        with np.errstate(divide="ignore", invalid="ignore"):  # in the rows that are not judged
            logits = self.sharpness * scores + np.log(shares)
            own = logits[rows, examples.labels]
            logits[rows, examples.labels] = -np.inf
            best = logits.max(axis=1)
            others = best + np.log(np.exp(logits - best[:, None]).sum(axis=1))
            by_chance = self.error_rate * own_share
            log_odds = others - own + np.log(by_chance / (1 - self.error_rate + by_chance))
        return Verdicts(
            is_judged, np.where(is_judged, log_odds, -np.inf), logits.argmax(axis=1), is_judged & (best > own)
        )


def _discriminants(sums: Sums, fold: int) -> list[Discriminant]:
    """One for each shrinkage."""
    counts, totals, squares = (each.sum(axis=0) - each[fold] for each in sums)
    examples, means = max(1, counts.sum()), totals / np.maximum(counts, 1)[:, None]
    variances, axes = np.linalg.eigh((squares - totals.T @ means) / examples)
    variances, turned = np.maximum(variances, 0), means @ axes
    witnesses = np.where(counts >= LEAST_WITNESSES, counts, 0)
    found = []
    for shrinkage in _SHRINKAGES:
        precisions = 1 / (variances + shrinkage * variances.mean() + 1)
        # The mean of few examples is noisy, and so lies further out than it should. That would count against its class.
        noise = (variances * precisions).sum() / np.maximum(counts, 1)
        offsets = (noise - turned**2 @ precisions) / 2
        weights = (axes @ (turned * precisions).T).astype(np.float32)
        found.append(Discriminant(weights, offsets, witnesses / max(1, witnesses.sum())))
    return found


def _scores(discriminants: list[Discriminant], examples: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """The score and the share of each class, for each example."""
    scores, shares = np.empty((2, len(examples.labels), len(discriminants[0].offsets)), np.float32)
    for fold, (weights, offsets, own_shares) in enumerate(discriminants):
        rows = examples.folds == fold
        scores[rows], shares[rows] = examples.vectors[rows] @ weights + offsets, own_shares
    return scores, shares


def _calibrated(discriminants: list[Discriminant], sample: Labelled) -> tuple[float, float, float]:
    """The highest log likelihood, with its sharpness and error rate."""
    scores, shares = _scores(discriminants, sample)
    is_judged = shares[np.arange(len(scores)), sample.labels] > 0
    scores, shares, labels = scores[is_judged], shares[is_judged], sample.labels[is_judged]
    scores = np.where(shares > 0, scores, -np.inf)
    scores -= scores.max(axis=1, keepdims=True)
    rows, rates, best = np.arange(len(scores)), _ERROR_RATES[:, None], (-math.inf, 1.0, 0.0)
    for sharpness in _SHARPNESSES.tolist():
        odds = np.exp(np.maximum(sharpness * scores, -60)) * shares  # smaller numbers are slow to compute with
        own = odds[rows, labels] / odds.sum(axis=1)
        likelihoods = np.log((1 - rates) * own + rates * shares[rows, labels]).sum(axis=1)
        best = max(best, (float(likelihoods.max()), sharpness, float(_ERROR_RATES[likelihoods.argmax()])))
    return best
