"""Warnings about answers. Errors about problems are in `formulations.errors`."""


class NotCertifiedWarning(UserWarning):
    """An answer is returned without the proof that was asked for. Its certificate says what does hold."""
