"""The docs' examples that need PyTorch, tokenizers, safetensors or MPI. See tests/docs/ too."""

import gzip
import json
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
import torch.distributed as dist
from test_mpirun import LOCAL
from tokenizers import Tokenizer
from torch.nn.functional import cross_entropy

import unspool
import unspool.torch

sys.path.insert(0, str(Path(__file__).parents[1] / "docs"))

from doc_pages import PAGES  # noqa: E402
from doc_running import Scratch, assert_printed, needs_mpi, run_python, shell_blocks  # noqa: E402

MODULES = {"unspool": unspool, "torch": torch, "dist": dist, "cross_entropy": cross_entropy}


@pytest.fixture
def enter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda page: Scratch(page, tmp_path)


@pytest.fixture
def group(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


class Model(torch.nn.Module):
    def __init__(self, embed=2, hidden=3):
        super().__init__()
        self.embedding = torch.nn.Embedding(256, embed)
        self.rnn = torch.nn.LSTM(embed, hidden, batch_first=True)
        self.decoder = torch.nn.Linear(hidden, 256)

    def forward(self, tokens, state=None):
        outputs, state = self.rnn(self.embedding(tokens), state)
        return self.decoder(outputs), state


@pytest.mark.parametrize("block", [*filter(needs_mpi, sum(map(shell_blocks, PAGES), []))], ids=str)
def test_a_command_under_mpirun(enter, block):
    scratch = enter(block.page)
    scratch.environment |= LOCAL | {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    scratch.run_block(block)
    assert list(scratch.folder.glob("*7*")), "the last rank saved nothing"


def test_the_gradient_of_one_line(enter, capsys):
    enter("architecture.md").run_commands()
    names = run_python("architecture.md", "from safetensors")
    assert_printed("architecture.md", "'\\n'  embedding", capsys.readouterr().out)

    model = Model()
    model.load_state_dict(safetensors.torch.load_file("before/model.safetensors"))
    logits, _ = model(torch.tensor([list(b"\nhel"), list(b"\nhi\0")]))
    targets = torch.tensor([list(b"hell"), [*b"hi\n", -100]])
    (cross_entropy(logits.mT, targets, reduction="sum") / 8).backward()
    for name, weight in model.named_parameters():
        torch.testing.assert_close(torch.tensor(names["gradient"][name]), weight.grad)


def test_a_trained_model_loads(enter):
    scratch = enter("models.md")
    scratch.shell("unspool train book.txt --model-dir model --steps 2; echo hello >hello")
    model = run_python("models.md", "class Model", torch=torch, safetensors=safetensors)["model"]
    logits, _ = Model.forward(model, torch.tensor([list(b"\nhello")]))
    loss = cross_entropy(logits[0], torch.tensor(list(b"hello\n")))
    score = json.loads(scratch.shell("unspool eval hello --model-dir model 2>/dev/null"))
    assert score["loss"] == pytest.approx(loss.item(), rel=1e-5)


def test_the_ids_of_bpe(enter):
    enter("bpe.md")
    record = "to the, or not"
    tokenizer = run_python("bpe.md", "tokenizer =", Tokenizer=Tokenizer, record=record)["tokenizer"]
    Path("record.gz").write_bytes(gzip.compress(record.encode()))
    (batch,) = unspool.Pipeline("record.gz", tokens="bpe", vocab="tokenizer.json")
    ids = tokenizer.encode(record, add_special_tokens=False).ids
    assert batch.tokens[0, : batch.length[0]].tolist() == ids
    assert len(ids) < len(record)


def test_carrying_a_state(enter):
    enter("pytorch.md")
    given = {"model": Model(), "layers": 1, "hidden": 3, "path": "job.pt"}
    names = run_python("pytorch.md", 'data = unspool.Pipeline("corpus/*', **MODULES, **given)
    assert 5 < names["loss"].item() < 6
    assert torch.load("job.pt")["data"]["step"] == names["batch"].step + 1


@pytest.mark.filterwarnings("ignore::unspool.InputWarning")  # most shards are empty
def test_ranks_in_lockstep_and_their_loss(enter, group):
    enter("pytorch.md")
    names = run_python("pytorch.md", 'data = unspool.Pipeline("corpus/",', **MODULES)
    batch, data, model = names["batch"], names["data"], Model()
    logits, _ = model(torch.from_dlpack(batch.tokens))
    targets = torch.from_dlpack(batch.targets).long()
    given = {"batch": batch, "data": data, "logits": logits, "targets": targets, "device": "cpu"}
    loss = run_python("pytorch.md", "count =", **MODULES, **given)["loss"]
    torch.testing.assert_close(loss, cross_entropy(logits.mT, targets))
    assert model.decoder.bias.grad.any()


@pytest.mark.filterwarnings("ignore::unspool.InputWarning")
def test_resuming_on_another_number_of_ranks(enter):
    def job(rank, world):
        data = unspool.Pipeline("corpus/", batch_size=4, unroll=4, shards=2, rank=rank, world=world)
        carry = unspool.torch.Carry(torch.zeros(3))
        batch = next(data)
        carry.put(batch, carry.get(batch) + 1)
        return {"data": data, "carry": carry, "model": Model()}

    enter("pytorch.md")
    other = job(1, 2)
    torch.save({name: part.state_dict() for name, part in other.items()}, "job.1.pt")
    own = job(0, 2)
    run_python("pytorch.md", "own =", **MODULES, **own, old_world=2)
    batch = next(own["data"])
    assert batch.step == 1
    assert own["carry"].get(batch)[:, 0].tolist() == (~batch.reset).tolist()
