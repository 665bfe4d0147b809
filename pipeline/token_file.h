/* Finds out how an input that is a flat token file holds its ids. */
#ifndef USP_PIPELINE_TOKEN_FILE_H
#define USP_PIPELINE_TOKEN_FILE_H

#include "pipeline/corpus.h"

/* Sets `input->flat` and the codec, for a regular file. */
usp_status usp_token_file_look(const usp_corpus *corpus, usp_input *input, int fd, usp_codec *codec,
                               usp_error *err);

/* Sets `input->flat` for a pipe, which cannot be looked into. Does nothing for text. */
usp_status usp_token_pipe_look(const usp_recipe *recipe, usp_input *input, usp_error *err);

#endif
