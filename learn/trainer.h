/* What the files of the trainer share. */
#ifndef USP_LEARN_TRAINER_H
#define USP_LEARN_TRAINER_H

#include "learn/model.h"
#include "src/core/buffer.h"

enum { USP_FETCH_SUM, USP_FETCH_COUNT, USP_FETCH_NORM, USP_FETCH_EPOCH, USP_FETCHES };
enum { USP_OWN_MONITORS = 3 };

/* Stored as it lies, as four float64. A step is USP_NO_STEP until there is one. */
typedef struct usp_validations {
    double last_step, last_loss, best_step, best_loss;
} usp_validations;

struct usp_trainer {
    usp_model_files files;
    int lock;
    usp_model_settings settings; /* with all of `train`; the trainer owns the strings */
    char *valid, *encoding, *field;
    int64_t valid_bytes;
    json_t *metadata, *recipe; /* of the model file; and of a checkpoint, which has more */

    usp_pipeline *pipeline;
    usp_graph *graph;
    usp_session *session;
    usp_network network;
    usp_buffer variables; /* of usp_value *: the weights, then all else that a checkpoint holds */
    usp_value *fetches[USP_FETCHES], *learn, *reset, *summary;

    usp_monitor *own[USP_OWN_MONITORS];
    usp_buffer monitors;       /* of usp_monitor *: ours, then the caller's */
    usp_buffer monitors_saved; /* from the checkpoint, until the set exists */
    usp_monitor_set *set;
    usp_event_writer *events;
    usp_metric metric;

    int64_t step, saved_step, published_step; /* taken; in the checkpoint; in the model file */
    usp_validations validations;
    double recent_sum, recent_count;
    usp_training progress;
    usp_error failure; /* once set, every call repeats it */
};

static inline usp_list usp_trainer_variables(const usp_trainer *trainer)
{
    return (usp_list){ (usp_value **)trainer->variables.data,
                       trainer->variables.size / sizeof(usp_value *) };
}

/* Builds the graph of a step, over the declared weights, and opens the session. */
usp_status usp_trainer_build(usp_trainer *trainer, usp_error *err);

/* Ends the trainer, because `what` is not finite. */
usp_status usp_trainer_diverged(usp_trainer *trainer, const char *what, usp_error *err);

/* Makes the trainer's own monitors. */
usp_status usp_trainer_watch(usp_trainer *trainer, usp_error *err);

/* Fills `metadata` and `recipe` from the settings. */
usp_status usp_trainer_describe(usp_trainer *trainer, usp_error *err);

/* USP_EMISMATCH names the first flag that the checkpoint was not made with. */
usp_status usp_trainer_compare(const usp_trainer *trainer, const usp_safetensors *checkpoint,
                               usp_error *err);

usp_status usp_checkpoint_step(const usp_safetensors *checkpoint, int64_t *step, usp_error *err);
usp_status usp_trainer_restore(usp_trainer *trainer, const usp_safetensors *checkpoint,
                               usp_error *err);

/* Writes the checkpoint, and then the model file if that is behind. */
usp_status usp_trainer_commit(usp_trainer *trainer, usp_error *err);

/* Copies the model file and the vocabulary into a folder, which it makes. */
usp_status usp_trainer_export(const usp_trainer *trainer, const char *folder, usp_error *err);

#endif
