"""Speaker verification back ends."""
