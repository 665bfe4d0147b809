pkginclude_HEADERS += include/unspool/text.h include/unspool/vocab.h

libstream_la_SOURCES += \
	readers/tokenizers/short_words.c readers/tokenizers/short_words.h \
	readers/tokenizers/tokenizer.c readers/tokenizers/tokenizer.h \
	readers/tokenizers/unicode.c readers/tokenizers/unicode.h \
	readers/tokenizers/vocab.c readers/tokenizers/vocab.h \
	readers/tokenizers/word_table.c readers/tokenizers/word_table.h \
	readers/tokenizers/words.c readers/tokenizers/words.h
libstream_la_SOURCES += readers/tokenizers/text_tokens.c
libstream_la_SOURCES += \
	readers/tokenizers/bpe.c readers/tokenizers/bpe.h \
	readers/tokenizers/bpe_added.c readers/tokenizers/bpe_added.h \
	readers/tokenizers/bpe_load.c readers/tokenizers/bpe_load.h \
	readers/tokenizers/bpe_merge.c readers/tokenizers/bpe_merge.h \
	readers/tokenizers/bpe_pattern.c readers/tokenizers/bpe_pattern.h \
	readers/tokenizers/bpe_split.c readers/tokenizers/bpe_split.h \
	readers/tokenizers/bpe_unicode.c readers/tokenizers/bpe_unicode.h \
	readers/tokenizers/bpe_words.c readers/tokenizers/bpe_words.h \
	readers/tokenizers/bpe_rules.c
