# Optimizers, monitors and event files. They are part of libgraph.
