"""Snakemake's `--logger opjury`: one progress display and the defects, in place of Snakemake's own lines.

Snakemake finds a logger by this package's name, and imports it for every workflow. So opjury is imported only on use.
"""

from logging import LogRecord

from snakemake_interface_logger_plugins.base import LogHandlerBase


class LogHandler(LogHandlerBase):
    writes_to_stream = True
    writes_to_file = has_formatter = needs_rulegraph = False
    has_filter = True  # the progress needs every record, whatever `--quiet` says

    def __post_init__(self) -> None:
        from opjury.report.display import Display

        self._display = Display(self.format)

    def emit(self, record: LogRecord) -> None:
        self._display.take(record)

    def close(self) -> None:
        self._display.close()
        super().close()
