#!/usr/bin/env bash
# Trains the small model of Zaremba, Sutskever and Vinyals (arXiv 1409.2329) on Penn Treebank, and
# prints its score on the test file. The perplexity to beat is 115.9. If it is stopped, the same
# command goes on.
set -euo pipefail

if (($# != 2)); then
    echo "Usage: $0 DATA_DIR MODEL_DIR" >&2
    echo "DATA_DIR holds Tomas Mikolov's ptb.train.txt, ptb.valid.txt and ptb.test.txt, plain or .gz." >&2
    exit 2
fi
data=$1 model=$2

part() {
    local file
    for file in "$data/ptb.$1.txt"{,.gz}; do
        [[ -f $file ]] && echo "$file" && return
    done
    echo "$0: $data has no ptb.$1.txt or ptb.$1.txt.gz" >&2
    return 1
}
train=$(part train)
valid=$(part valid)
test=$(part test)

root=$(dirname "$(readlink -f "$0")")/..
unspool=${UNSPOOL:-$root/build/unspool}
[[ -x $unspool ]] || "$root/dev" build >&2

# The paper sums the loss over the 20 steps, with a rate of 1 and a limit of 5 on the norm. Our
# loss is a mean over them, so the same updates take a rate of 20 and a limit of 0.25.
"$unspool" train "$train" --valid "$valid" --valid-every 2500 --model-dir "$model" \
    --tokens words --split 16K --pack --batch-size 20 --unroll 20 \
    --layers 2 --hidden 200 --embed 200 --init 0.1 \
    --optimizer sgd --lr 20 --clip 0.25 --epochs 13 --decay 0.5 --decay-after 4

# The published figure reads the test file as one sequence.
"$unspool" eval "$test" --model-dir "$model" --split file --batch-size 1 --unroll 400
