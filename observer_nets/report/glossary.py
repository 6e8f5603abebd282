"""What each figure and observer on a page is, for a reader who has not met them."""

import re
from collections.abc import Sequence

from observer_nets.analysis.system import System
from observer_nets.report.section import Section

TERMS = {
    "AUC": "The area under the ROC curve: how often an image with a signal is rated above one "
    "without. Guessing gives 0.5.",
    "ALROC": "The area under the localization ROC curve: as the AUC, but the signal must also be "
    "placed correctly.",
    "AFROC": "How often a lesion is marked above the highest mark of a case without any.",
    "AEROC": "As the ALROC, but each signal counts by how well it was estimated.",
    "PCL": "The probability that a signal is placed correctly.",
    "d_A": "The AUC as a detectability index, √2·Φ⁻¹(AUC). An AUC of 0.76 is 1, and 0.92 is 2.",
    "d′": "The difference of the classes' mean scores, in standard deviations. For an observer "
    "that is not linear, d_A stands in for it.",
    "p": "How often equal systems would differ by this much or more, by chance.",
    "J": "The J-CQO's own figure of merit: the symmetric divergence of its two classes.",
    "efficiency": "The square of the ratio of two detectabilities.",
    "cross-entropy": "How far the posterior probabilities are from the truth, in nats. The ideal "
    "observer's is the lowest.",
    "overconfidence": "The cross-entropy, less what the posteriors themselves lead one to expect.",
    "NPS": "The noise power spectrum of the images without a signal.",
    "TTF": "The task transfer function: how much of each frequency of an insert is in its image. "
    "f50 is where that is a half.",
}
OBSERVERS = {
    "ideal": "The ideal observer, which no other can beat.",
    "cnn": "A convolutional network that approximates the ideal observer (CNN-IO).",
    "score-io": "An approximation of the ideal observer by a learned denoiser.",
    "jcqo": "The J-optimal channelized quadratic observer (J-CQO).",
    "eigen-cqo": "The channelized quadratic observer, with eigenvectors as channels.",
    "ho": "The Hotelling observer (HO), which is the best linear one.",
    "cho-lg": "The channelized Hotelling observer (CHO), with Laguerre-Gauss channels.",
    "cho-dog": "The channelized Hotelling observer (CHO), with difference-of-Gaussian channels.",
    "cho-gabor": "The channelized Hotelling observer (CHO), with Gabor channels.",
    "npw": "The non-prewhitening observer, whose template is the signal.",
    "npwe": "The non-prewhitening observer with an eye filter.",
}


def glossary(systems: Sequence[System], sections: Sequence[Section]) -> dict[str, str]:
    tables = [table for section in sections for table in section.tables]
    cells = {cell for table in tables for row in (table.header, *table.rows) for cell in row}
    words = set(re.split(r"[ ,]+", " ".join(cells | {table.caption for table in tables})))
    terms = {"a [b, c]": "A figure, and its confidence interval."}
    terms |= {term: text for term, text in TERMS.items() if term in words}
    for name, rated in (each for system in systems for each in system.observers.items()):
        if rated.scores and (name in OBSERVERS or rated.title != name):
            terms[name] = OBSERVERS.get(name, rated.title)
    return terms
