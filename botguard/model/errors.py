"""Failures that the operator can act on. The command prints them without a traceback."""


class BotguardError(Exception):
    exit_status = 1


class ConfigError(BotguardError):
    exit_status = 78


EXIT_UNHEALTHY = 3
