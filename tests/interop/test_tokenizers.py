"""A real Hugging Face tokenizer, trained here, as a pipeline's tokenizer."""

import itertools
import random

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import unspool

WORDS = "the rows keep their états and 行 until each sequence ends".split()
RNG = random.Random(0)
LINES = [" ".join(RNG.choices(WORDS, k=RNG.randint(1, 20))) for _ in range(200)]


def trained(size):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=["<eos>"], show_progress=False)
    tokenizer.train_from_iterator(LINES, trainer)
    return tokenizer


@pytest.fixture
def make(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("\n".join(LINES), encoding="utf-8")
    options = {"batch_size": 4, "unroll": 8, "targets": True, "end_token": 0, "shuffle": True}
    return lambda tokenizer, **more: unspool.Pipeline(path, tokenizer=tokenizer, **options, **more)


def padding(tokenizer):
    padded = Tokenizer.from_str(tokenizer.to_str())
    padded.enable_padding()
    return padded


FORMS = {
    "itself": lambda tokenizer: tokenizer,
    "method": lambda tokenizer: tokenizer.encode_batch,
    "lists": lambda tokenizer: lambda texts: [each.ids for each in tokenizer.encode_batch(texts)],
    "padding": padding,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_line_has_the_tokenizers_ids(make, form):
    tokenizer, sequences = trained(40), {}
    for batch in make(FORMS[form](tokenizer)):
        for index, targets, mask in zip(
            batch.insertion_index, batch.targets, batch.mask, strict=True
        ):
            sequences.setdefault(index, []).extend(targets[mask].tolist())
    sequences.pop(-1, None)
    assert sorted(sequences.values()) == sorted(tokenizer.encode(line).ids + [0] for line in LINES)


@pytest.mark.parametrize("pack", [False, True])
def test_a_resume_is_exact_and_refuses_another_tokenizer(make, pack):
    data = make(trained(40), pack=pack)
    list(itertools.islice(data, 9))
    state = data.state_dict()
    resumed = make(trained(40), pack=pack)
    resumed.load_state_dict(state)
    rest = [batch.tokens.tolist() for batch in data]
    assert rest and [batch.tokens.tolist() for batch in resumed] == rest
    with pytest.raises(unspool.MismatchError, match="tokenizer"):
        make(trained(50), pack=pack).load_state_dict(state)
