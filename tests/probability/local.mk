# What all families share.

# Special functions and tails.

# Samplers.

# Families of scalars.

# Families of vectors and matrices.

# Divergences and stochastic tensors.

# Examples.

