"""Record the calls of any SDK that takes an httpx2 client, and play them back."""

from turnlog.integrations.playback import ReplayTransport
from turnlog.integrations.transports import AsyncRecordingTransport, RecordingTransport, in_session

__all__ = ["AsyncRecordingTransport", "RecordingTransport", "ReplayTransport", "in_session"]
