"""Removes a config's credentials from all that Snakemake logs or passes on, as soon as it reads the Snakefile."""

import json
import logging
import sys
from typing import Any

from opjury.config.loading import without_credentials
from opjury.credentials import scrubbed, without_secrets


def _scrub(record: logging.LogRecord) -> bool:
    if isinstance(record.msg, str):
        record.msg = without_secrets(record.msg)
    return True


def hide_from_snakemake(workflow: Any, logger: logging.Logger) -> None:
    """Remove credentials from Snakemake's config, command line and log. It logs its command line and a digest of its
    config, and puts `--config` in the commands of a cluster's jobs. With `--verbose`, those log their variables."""
    logger.addFilter(_scrub)
    workflow.config.update(without_credentials(workflow.config))
    settings = workflow.config_settings
    typed = without_credentials(settings.config)
    if typed != dict(settings.config):
        libraries = f"libraries={json.dumps(typed['libraries'])}"
        for words in (settings.config_args, sys.argv):
            words[:] = [libraries if word.startswith("libraries=") else word for word in words]
    sys.argv[:] = map(scrubbed, sys.argv)
