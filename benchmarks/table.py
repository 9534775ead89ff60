"""A Markdown table that is printed as it is measured, and that remembers what failed."""


class Table:
    """Has columns of labels, then of numbers, and then one of notes."""

    def __init__(self, labels, numbers):
        self.width, self.failures = len(labels) + len(numbers), []
        self.row(*labels, *numbers, notes=["Notes"])
        self.row(*["---"] * len(labels), *["--:"] * len(numbers), notes=["---"])

    def row(self, *cells, notes=()):
        blanks = [""] * (self.width - len(cells))
        print("|", " | ".join([*cells, *blanks, "; ".join(filter(None, notes))]), "|", flush=True)

    def remember(self, labels, error):
        self.failures.append(f"\n{', '.join(labels)} failed: {error}\n{error.log}")

    def errors(self):
        """Returns the logs of all failures, or ``None``, as the argument of ``sys.exit``."""
        return "".join(self.failures) or None


def verdict(met):
    return ", met" if met else ", MISSED"
