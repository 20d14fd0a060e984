import torch

from cddmsl.models.language import mapper


def test_recomputing_and_the_gpus_attention_change_no_gradient(monkeypatch):
    network, embeddings = mapper.Mapper(6, 16, 3, 3, layers=3), torch.randn(2, 6, requires_grad=True)

    def gradient():
        return torch.autograd.grad(network(embeddings).square().sum(), embeddings)

    expected = gradient()
    monkeypatch.setattr(mapper, "CPU_MOST_KEPT", 0)
    torch.testing.assert_close(gradient(), expected)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    torch.testing.assert_close(gradient(), expected)
