"""Every failure that the SDK raises on purpose. Each message is one line: the cause, then the remedy."""


class RppgError(Exception):
    """Base of all the SDK's errors."""


class InputError(RppgError, ValueError):
    """A frame, time, box, option or label file is not usable."""


class SourceError(RppgError):
    """A video, folder, camera or stream cannot be read."""


class ModelError(RppgError):
    """A model or checkpoint is missing, damaged, foreign or fails its own check."""


class BackendError(RppgError):
    """A backend, detector or tool cannot run on this machine."""
