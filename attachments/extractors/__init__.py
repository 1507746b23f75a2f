"""What a file is, and its text. Parsers are imported, and run, only in worker processes."""

from turnlog.attachments.extractors.failures import ExtractionError, Reason
from turnlog.attachments.extractors.formats import Format, identify
from turnlog.attachments.extractors.kinds import MARKED, Kind, extractor_for
from turnlog.attachments.extractors.marks import MARK
from turnlog.attachments.extractors.pool import extract, inspect_pdf

__all__ = [
    "MARK",
    "MARKED",
    "ExtractionError",
    "Format",
    "Kind",
    "Reason",
    "extract",
    "extractor_for",
    "identify",
    "inspect_pdf",
]
