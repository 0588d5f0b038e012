"""Errors meant for users. Each message is one line: what failed, why, and the way out."""


class DictlearnError(Exception):
    """A failure that the command line reports without a traceback."""

    exit_status = 1


class InputError(DictlearnError, ValueError):
    """A file or array that cannot be used."""


class SettingsError(DictlearnError, ValueError):
    """A wrong setting, or settings that contradict each other."""

    exit_status = 2


class NoInputs(InputError):
    """A folder that holds nothing to read."""


class NothingToLearn(InputError):
    """Inputs that can be read, but are too small, flat or invalid throughout."""


class AllCodesZero(SettingsError):
    """A penalty so strong, for the given signals, that no code uses any atom."""


class DivergenceError(DictlearnError, ArithmeticError):
    """Training left the range of finite, useful values."""


class AllFailed(Exception):
    """Every input failed, and each has had its line. An older output must stay."""
