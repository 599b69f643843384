"""The largest inputs that are accepted. docs/tutorials/clusters.md lists them for users."""

MAX_COLUMNS = 10_000
MAX_COMPONENTS = 65_536
MAX_MODEL_VALUES = 50_000_000
MAX_RATE = 384_000
MIN_RATE = 1000
MAX_HOURS = 48
MAX_KEY_BYTES = 1024
MAX_LINE = 1_000_000
MAX_SHARDS = 100_000
