pkginclude_HEADERS += include/unspool/distributions.h
libgraph_la_SOURCES += ops/probability/distribution.h ops/probability/pointwise.h

# Special functions and tails.
libgraph_la_SOURCES += ops/probability/special.c ops/probability/special.h ops/probability/tails.h

# Samplers.
libgraph_la_SOURCES += ops/probability/draws.h

# Families of scalars.

# Families of vectors and matrices.

# Divergences and stochastic tensors.

