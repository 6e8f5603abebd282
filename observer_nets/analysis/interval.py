"""A figure as it is reported."""

import math
import re
from dataclasses import dataclass

from observer_nets import roc
from observer_nets.analysis.settings import EvaluationSettings


@dataclass(kw_only=True)
class Interval:
    """A value with its confidence interval, whose ends may be infinite."""

    value: float
    se: float | None = None
    ci: tuple[float, float]
    p: float | None = None  # of a difference
    cases_needed: float | None = None  # infinite if no number of cases would do
    training_sd: float | None = None

    @classmethod
    def of(cls, statistic: roc.Statistic, settings: EvaluationSettings) -> "Interval":
        if not isinstance(statistic, roc.Difference):
            ends = statistic.interval(settings.level, settings.interval)
            return cls(value=statistic.value, se=statistic.se, ci=ends)
        test = settings.interval, settings.alternative
        ends = statistic.interval(settings.level, *test)
        return cls(value=statistic.value, se=statistic.se, ci=ends, p=statistic.p_value(*test))

    def __format__(self, style: str) -> str:
        """With more decimals than asked for, if the interval would otherwise round to nothing."""
        style, width = style or ".3f", self.ci[1] - self.ci[0]
        if (fixed := re.fullmatch(r"(.*\.)(\d+)f", style)) and 1e-9 < width < math.inf:
            style = f"{fixed[1]}{max(int(fixed[2]), math.ceil(math.log10(2 / width)))}f"
        value, low, high = (format(x, style) for x in (self.value, *self.ci))
        return f"{value} [{low}, {high}]".replace("+inf", "∞").replace("inf", "∞")

    def __str__(self) -> str:
        return format(self)
