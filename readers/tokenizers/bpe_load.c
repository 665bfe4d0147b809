#include <unspool/vocab.h>

#include "src/core/error.h"

usp_status usp_vocab_load_bpe(const char *path, usp_vocab **out, usp_error *err)
{
    *out = NULL;
    return usp_fail(err, USP_EDATA, "%s: this kind of tokenizer is not supported", path);
}
