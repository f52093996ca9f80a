"""Limits of size and depth. docs/limits.md says what happens past each."""

KIB = 1024
MIB = 1024 * KIB

MAX_ARGUMENT_BYTES = MIB
MAX_ARGUMENT_DEPTH = 64
MAX_RESULT_BYTES = 8 * MIB
MAX_INPUT_BYTES = 20 * MIB
MAX_STATE_VALUE_BYTES = MIB
MAX_CALLS_PER_TURN = 256
MAX_RPC_BYTES = 64 * MIB
MAX_PAGE_SIZE = 1000
DEFAULT_PAGE_SIZE = 50
# Below the 4 MiB that gRPC clients accept by default.
MAX_PAGE_BYTES = 3 * MIB
