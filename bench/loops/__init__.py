"""The loops of the Python rows. Each runs in a Python that has its library, as a module."""
