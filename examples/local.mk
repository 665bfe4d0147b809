# Examples link the shared libraries, as a user's program does. With -no-install libtool makes a
# real executable rather than a wrapper script.
noinst_PROGRAMS += examples/linear_classifier
examples_linear_classifier_LDADD = libunspool-graph.la libunspool.la
examples_linear_classifier_LDFLAGS = -no-install

noinst_PROGRAMS += examples/forecast
examples_forecast_SOURCES = examples/forecast.c examples/forecast.h examples/forecast_chart.c \
	examples/forecast_features.c examples/forecast_model.c examples/forecast_read.c \
	examples/forecast_series.c examples/forecast_train.c
examples_forecast_LDADD = libunspool-graph.la libunspool.la
examples_forecast_LDFLAGS = -no-install
noinst_PROGRAMS += examples/latent_rnn
examples_latent_rnn_LDADD = libunspool-graph.la libunspool.la
examples_latent_rnn_LDFLAGS = -no-install

noinst_PROGRAMS += examples/stateful_rnn
examples_stateful_rnn_LDADD = libunspool-graph.la libunspool.la
examples_stateful_rnn_LDFLAGS = -no-install

noinst_PROGRAMS += examples/sequence_example
examples_sequence_example_LDADD = libunspool-graph.la libunspool.la
examples_sequence_example_LDFLAGS = -no-install

noinst_PROGRAMS += examples/custom_cell
examples_custom_cell_LDADD = libunspool-graph.la libunspool.la
examples_custom_cell_LDFLAGS = -no-install

EXTRA_DIST += examples/ptb.sh $(srcdir)/examples/*.py
