"""cleanlab's ranking of wrong labels: run_cleanlab.py IN.npz OUT.npz

As its tutorials do, it scores the cross-validated probabilities of a logistic regression. It does so for several
strengths of that regression and both of its scores, so that the benchmark can take the best in hindsight.
"""

import sys

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

given, found = np.load(sys.argv[1]), {}
for strength in (1, 10, 100):
    regression = LogisticRegression(C=strength, max_iter=300)
    rounds = [(y, cross_val_predict(regression, given["rows"], y, method="predict_proba")) for y in given["labels"]]
    for method in ("self_confidence", "normalized_margin"):
        found[f"C={strength} {method}"] = [-get_label_quality_scores(*each, method=method) for each in rounds]
np.savez(sys.argv[2], **found)
