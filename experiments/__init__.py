"""Published protocols, run with the public interface. See ``python -m experiments --help``."""
