"""The exceptions that Tilewright raises for anything a user can get wrong."""


class Error(Exception):
    """The base of every Tilewright error. Its message has the place, the cause and the way out."""


class ScheduleError(Error):
    """A schedule step was refused, and the schedule is as it was."""
