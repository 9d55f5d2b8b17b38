"""The errors that a user can act on. Each message gives the cause and the remedy."""


class InputError(ValueError):
    """A file, setting or folder cannot be used as given."""


class DivergedError(InputError):
    """Training broke down, so there is nothing worth resuming."""


class RetentionError(RuntimeError):
    """The forgetting guard refused a stage; the model is as it was before it."""
