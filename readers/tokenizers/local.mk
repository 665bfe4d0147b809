pkginclude_HEADERS += include/unspool/text.h include/unspool/vocab.h

libstream_la_SOURCES += \
	readers/tokenizers/short_words.c readers/tokenizers/short_words.h \
	readers/tokenizers/tokenizer.c readers/tokenizers/tokenizer.h \
	readers/tokenizers/unicode.c readers/tokenizers/unicode.h \
	readers/tokenizers/vocab.c readers/tokenizers/vocab.h \
	readers/tokenizers/word_table.c readers/tokenizers/word_table.h \
	readers/tokenizers/words.c readers/tokenizers/words.h
libstream_la_SOURCES += readers/tokenizers/text_tokens.c
libstream_la_SOURCES += readers/tokenizers/bpe_load.c
