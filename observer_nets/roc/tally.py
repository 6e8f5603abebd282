"""Cases counted at each distinct rating: the one sort behind every curve and area."""

import numpy as np

from observer_nets.roc.ratings import Ratings


class Tally:
    """Point k of the curve counts the cases at the k highest distinct ratings. A case with the
    rank k, counted from 0, lies on the straight piece from point k to point k + 1."""

    def __init__(self, ratings: Ratings, localize: bool) -> None:
        rating, present = ratings.rating if localize else ratings.detection_rating, ratings.present
        order = np.argsort(rating)[::-1]
        ordered = rating[order]
        is_last = np.append(ordered[1:] != ordered[:-1], True)
        ranks = np.empty(len(order), np.int32 if len(order) < 2**31 else np.int64)
        ranks[order] = np.cumsum(is_last, dtype=ranks.dtype) - is_last
        self.present_ranks = ranks.compress(present)
        self.absent_ranks = ranks.compress(ratings.absent)
        self.counted = ratings.localized if localize else None
        if self.counted is not None and ratings.utility is not None:
            self.counted = self.counted * ratings.utility[present]

        weights = ratings.shares
        if self.counted is not None:
            weights = self.counted if weights is None else weights * self.counted
        found = np.zeros(len(order), bool if weights is None else weights.dtype)
        found[present] = True if weights is None else weights
        self.x = _fractions(ratings.absent[order], is_last, len(self.absent_ranks))
        self.y = _fractions(found[order], is_last, len(self.present_ranks))


def _fractions(amounts: np.ndarray, is_last: np.ndarray, total: int) -> np.ndarray:
    sums = np.zeros(len(amounts) + 1)
    np.cumsum(amounts, out=sums[1:])
    if not is_last.all():
        sums = sums.compress(np.append(True, is_last))
    sums /= total
    return np.minimum(sums, 1, out=sums)
