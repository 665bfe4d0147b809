pkginclude_HEADERS += include/unspool/distributions.h
libgraph_la_SOURCES += \
	ops/probability/bernoulli.c \
	ops/probability/distribution.c ops/probability/distribution.h \
	ops/probability/domains.c \
	ops/probability/methods.c \
	ops/probability/pointwise.c ops/probability/pointwise.h \
	ops/probability/quantized.c

# Special functions and tails.
libgraph_la_SOURCES += ops/probability/special.c ops/probability/special.h
libgraph_la_SOURCES += ops/probability/special_ops.c ops/probability/special_ops.h
libgraph_la_SOURCES += ops/probability/incomplete.c ops/probability/incomplete.h
libgraph_la_SOURCES += ops/probability/tails.c ops/probability/tails.h

# Samplers.
libgraph_la_SOURCES += ops/probability/draws.c ops/probability/draws.h \
	ops/probability/draw_kernels.c ops/probability/draw_kernels.h \
	ops/probability/variates.c ops/probability/variates.h ops/probability/ziggurat.c

# Families of scalars.
libgraph_la_SOURCES += ops/probability/scalar_family.h ops/probability/normal.c \
	ops/probability/student_t.c ops/probability/uniform.c ops/probability/gamma.c \
	ops/probability/beta.c ops/probability/densities.c \
	ops/probability/densities.h ops/probability/density_ops.c ops/probability/estimates.h \
	ops/probability/estimates_fma.c ops/probability/estimates_plain.c

# Families of vectors and matrices.
libgraph_la_SOURCES += ops/probability/dirichlet.c ops/probability/dirichlet_formulas.c \
	ops/probability/multivariate.c ops/probability/wishart.c \
	ops/probability/vectorwise.c ops/probability/vectorwise.h

# Divergences and stochastic tensors.
pkginclude_HEADERS += include/unspool/stochastic.h
libgraph_la_SOURCES += ops/probability/kl.c \
	ops/probability/divergences.c ops/probability/divergences.h \
	ops/probability/gaps.c ops/probability/gaps.h \
	ops/probability/stochastic.c ops/probability/stochastic.h ops/probability/surrogate.c

