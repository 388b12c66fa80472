"""The results of one expression, by the text that it was given."""

from shardmill.rules.learning import Learner, Trial

_MAX_ENTRIES = 4096
_LONGEST_TEXT = 256


class Memo(Learner):
    def __init__(self) -> None:
        self.results: dict[str | None, object] = {}
        self.trial = Trial(20_000, tolerated=0.5)
        self._clock = 0.0

    def keep(self, text: str | None, result: object) -> object:
        """Return the result, and remember it if it is small."""
        self.trial.misses += 1
        is_small = len(result) <= _LONGEST_TEXT if type(result) is str else type(result) in (bool, int, float)
        if is_small and len(text or "") <= _LONGEST_TEXT:
            self.results[text] = result
        return result

    def review(self, records: int, clock: float) -> object:
        if not self.trial.begin(records) or len(self.results) > _MAX_ENTRIES or clock != self._clock:
            self.results.clear()
        self._clock = clock
        return self.trial.is_on
