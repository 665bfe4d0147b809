pkginclude_HEADERS += include/unspool/ingest.h

libstream_la_SOURCES += \
	ingest/front_end.h \
	ingest/identity.c ingest/identity.h \
	ingest/ingest.c \
	ingest/ledger.c ingest/ledger.h \
	ingest/settings.c ingest/settings.h \
	ingest/storage.c ingest/storage.h \
	ingest/survey.c ingest/survey.h \
	ingest/verify.c ingest/verify.h \
	ingest/visit_cut.c ingest/visit_parts.h ingest/visit_text.c \
	ingest/visit.c ingest/visit.h
