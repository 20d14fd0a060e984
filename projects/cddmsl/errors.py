"""The error that the command line prints without a traceback."""


class InputError(Exception):
    """Something that the user can mend. Each argument is one problem, and names its file or setting and the mend."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return str(self.args[0])
        return "\n  - ".join([f"{len(self.args)} problems:", *map(str, self.args)])
