"""Records what PyTorch's optimizers do to a small model, for test_optimizers.c.

python record_optimizers.py > optimizers.json
"""

import json

import torch

IDS = [[3, 0, 3], [1, 1, 1], [4, 3, 0], [0, 0, 2], [3, 4, 3], [1, 0, 4]]
RUNS = [
    {"optimizer": "sgd", "rate": 0.5, "limit": None},
    {"optimizer": "sgd", "rate": 0.5, "limit": 0.6},
    {"optimizer": "adam", "rate": 0.05, "limit": None, "betas": [0.9, 0.999], "epsilon": 1e-8},
    {"optimizer": "adam", "rate": 0.05, "limit": 0.6, "betas": [0.7, 0.9], "epsilon": 1e-3},
]


def record(run, start):
    table = torch.tensor(start["table"], dtype=torch.float64).view(6, 3).requires_grad_()
    weight = torch.tensor(start["weight"], dtype=torch.float64).view(3, 3).requires_grad_()
    if run["optimizer"] == "sgd":
        optimizer = torch.optim.SGD([table, weight], run["rate"])
    else:
        optimizer = torch.optim.Adam([table, weight], run["rate"], run["betas"], run["epsilon"])
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    losses, norms = [], []
    for ids in IDS:
        optimizer.zero_grad()
        loss = (torch.tanh(table[ids] @ weight) - 0.5).square().mean()
        loss.backward()
        if run["limit"]:
            norms.append(torch.nn.utils.clip_grad_norm_([table, weight], run["limit"]).item())
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    if norms:
        assert min(norms) < run["limit"] < max(norms), norms
    ends = {"table": table.flatten().tolist(), "weight": weight.flatten().tolist()}
    return {**run, "losses": losses, "norms": norms, **ends}


def main():
    torch.manual_seed(0)
    start = {
        name: (torch.randint(-16, 17, (count,)) / 16).tolist()
        for name, count in [("table", 18), ("weight", 9)]
    }
    runs = [record(run, start) for run in RUNS]
    print(json.dumps({"torch": torch.__version__, "ids": IDS, **start, "runs": runs}))


if __name__ == "__main__":
    main()
