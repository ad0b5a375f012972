"""What riemdask raises and warns of."""


class InputError(ValueError):
    """The input is bad as a whole. The message names the cause and the remedy."""


class BadItemsWarning(UserWarning):
    """Some items got no answer, or were left out of a fit. The message counts them by cause."""
