# shellcheck shell=bash
# ./dev demo. Each step is bounded by steps, time or a sample, so a huge file is as quick.

heading() {
    printf '\n\n# %s\n' "$*"
}

# Prints a command, then runs it. With a first argument of >FILE, its output goes there.
show() {
    if [[ $1 == '>'* ]]; then
        printf '$ %s %s\n' "${*:2}" "$1"
        "${@:2}" >"${1#>}"
    else
        printf '$ %s\n' "$*"
        "$@"
    fi
}

# The first 2 MB as clean text, for the programs that read their whole input.
write_sample() {
    # head ends the decoder early, and iconv fails for each byte that it drops.
    { find -L "$1" -type f -exec zstd -qdcf --long=31 -- {} + 2>/dev/null || true; } |
        head -c 2000000 | tr -d '\0' | { iconv -c -f UTF-8 -t UTF-8 2>/dev/null || true; } >sample.txt
}

demo_resume() {
    local job=(unspool batch "$@" --shuffle --epochs 0)
    heading "Stop a shuffled stream after 100 batches"
    show '>before.jsonl' "${job[@]}" --steps 100 --state job.state
    show unspool state job.state
    heading "Resume from those $(wc -c <job.state) bytes, and compare with a run that never stopped"
    show '>after.jsonl' "${job[@]}" --steps 250 --state job.state
    show '>whole.jsonl' "${job[@]}" --steps 250 --threads 1
    cat before.jsonl after.jsonl | cmp - whole.jsonl || die "the resumed stream differs"
    echo "$(wc -l <before.jsonl) + $(wc -l <after.jsonl) batches: identical, byte for byte."
}

demo_speed() {
    heading "Speed: as many epochs as fit in one second"
    local start=${EPOCHREALTIME//[.,]/} status=0 microseconds tokens
    show timeout --foreground -s INT 1 unspool batch "$@" --epochs 0 --format null \
        --state speed.state || status=$?
    microseconds=$((${EPOCHREALTIME//[.,]/} - start))
    ((status == 124)) || die "the run ended before its time, with status $status"
    tokens=$(unspool state speed.state | sed -n 's/^tokens  *//p')
    printf '%d.%d MB of text a second, into [32, 64] batches of int32.\n' \
        $((tokens / microseconds)) $((tokens * 10 / microseconds % 10))
}

demo_train() {
    heading "Train an LSTM on the first 2 MB for four seconds, twice: the second run resumes"
    local status
    for _ in 1 2; do
        status=0
        show timeout --foreground -s INT 4 unspool train sample.txt --model-dir model \
            --hidden 128 --lr 0.01 --split 1K --pack --shuffle --batch-size 16 --unroll 32 --epochs 0 ||
            status=$?
        ((status == 124)) || die "the training ended before its time, with status $status"
    done
    show unspool sample --model-dir model --temperature 0.7 --length 400
}

dev_demo() {
    local input=${1-/usr/share/common-licenses}
    [[ $input == /* ]] || input=${called_from:?}/$input
    [[ -r $input && (-f $input || -d $input) ]] || die "${1-$input}: not a readable file or directory"
    need_packages zstd
    build_in build all

    # A link in a scratch folder keeps the commands and the keys short.
    demo_folder=$(mktemp -d "${root:?}/build/demo.XXXXXX")
    trap 'rm -rf "$demo_folder"' EXIT
    cd "$demo_folder" || exit
    PATH=$root/build:$root/build/examples:$PATH
    local text=(text)
    if [[ -f $input ]]; then
        mkdir text
        text=("text/${input##*/}")
    fi
    ln -s "$input" "${text[0]}"
    echo "Reading $input"
    write_sample "${text[0]}"
    (($# == 0)) || text+=(--on-error replace)
    if (($(LC_ALL=C wc -L <sample.txt) > 100000)); then
        text+=(--split 16K) # its lines are too long to be the sequences
    fi
    grep -q '[^[:space:]]' sample.txt || {
        unspool peek "${text[@]}" # it knows best what is wrong
        die "$input: it holds no text"
    }

    heading "Each line keeps its row until it ends, so a model's state can follow it"
    show unspool peek "${text[@]}" --batch-size 4 --unroll 48

    heading "Before a long job: is anything bad, and which unroll wastes least? (the first 2 MB)"
    show unspool check sample.txt

    demo_resume "${text[@]}"

    heading "Words: a vocabulary from the first 2 MB, then packed rows with their targets"
    show unspool vocab sample.txt --size 10000 -o words.txt
    show unspool peek "${text[@]}" --tokens words --vocab words.txt --targets --pack \
        --batch-size 2 --unroll 6 --steps 2

    demo_speed "${text[@]}"

    heading "A recurrent cell, run over batches and over whole lines"
    head -c 100000 sample.txt | { iconv -c -f UTF-8 -t UTF-8 2>/dev/null || true; } >start.txt
    show stateful_rnn start.txt

    demo_train
}
