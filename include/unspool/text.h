/* The ways to turn text into sequences. docs/stream.md defines each. */
#ifndef UNSPOOL_TEXT_H
#define UNSPOOL_TEXT_H

enum { USP_SPLIT_LINE = -1, USP_SPLIT_PARAGRAPH = -2, USP_SPLIT_FILE = -3 };
enum {
    USP_TOKENS_BYTES,
    USP_TOKENS_CHARS,
    USP_TOKENS_WORDS,
    USP_TOKENS_INTS,
    USP_TOKENS_FLOATS,
    USP_TOKENS_CUSTOM,
    USP_TOKENS_BPE,
    /* Flat token files, which hold ids and no text. */
    USP_TOKENS_UINT16,
    USP_TOKENS_UINT32,
    USP_TOKENS_NPY
};
enum { USP_ON_ERROR_STOP, USP_ON_ERROR_SKIP, USP_ON_ERROR_REPLACE };

#endif
