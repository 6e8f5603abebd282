"""Progress reports from long work. This one ignores them; the command line draws them."""


class Progress:
    def begin(self, activity: str, total: int) -> None:
        """A new activity starts, which ends the one before."""

    def advance(self, amount: int) -> None:
        """So much more of the activity is done."""

    def note(self, text: str) -> None:
        """A line worth keeping on the screen."""
