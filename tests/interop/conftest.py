import pytest
import torch

pytest.register_assert_rewrite("training")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    from training import write_corpus

    return write_corpus(tmp_path_factory.mktemp("corpus"))
