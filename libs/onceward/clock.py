"""Between seconds as floats, and protobuf's Timestamp and Duration."""

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp


def timestamp(seconds: float) -> Timestamp:
    return Timestamp(seconds=int(seconds), nanos=int(seconds % 1 * 1e9))


def duration(seconds: float) -> Duration:
    return Duration(seconds=int(seconds), nanos=int(seconds % 1 * 1e9))


def seconds_of(time: Timestamp | Duration) -> float:
    """Zero for a field that is not set."""
    return time.seconds + time.nanos / 1e9
