"""The one error type."""


class InputError(ValueError):
    """A file or setting that cannot be used. The message is one line: what, and why."""


def require(condition: object, message: str) -> None:
    """Raises `InputError(message)` unless the condition holds."""
    if not condition:
        raise InputError(message)


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(f"{what} needs an extra: pip install 'sloclas-jax[{extra}]'")
