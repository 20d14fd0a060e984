"""The frozen GPT-2 that turns a mapper's prefix into words."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from cddmsl.common import hub
from cddmsl.common.errors import InputError
from cddmsl.common.precision import freeze

GPT2 = "openai-community/gpt2"
MAX_TOKENS = 40
PADDING = -1
_FUSED_GELU = "gelu_pytorch_tanh"  # GPT-2's own function, in one pass instead of eight.


class LanguageModel:
    """Prefixes are (N, tokens, width). Captions are (N, T) token ids, filled up with `PADDING`.

    It is no `nn.Module`, which keeps GPT-2 out of checkpoints. Use it under autocast to `dtype`.

    Args:
        name: GPT-2 on the hub, or a folder.
    """

    def __init__(self, name: str, width: int, device: torch.device, dtype: torch.dtype) -> None:
        from transformers import GPT2LMHeadModel  # Slow to import, and most commands do without.

        advice = "Or set language_model to a folder with GPT-2."
        self.gpt2 = hub.load_model(GPT2LMHeadModel, name, advice, activation_function=_FUSED_GELU).to(device)
        self.tokenizer = hub.load(hub.read_tokenizer, name, advice)
        if self.gpt2.config.n_embd != width:
            raise InputError(f"{name} has a width of {self.gpt2.config.n_embd}, but the mapper's is {width}.")
        freeze(self.gpt2, dtype)
        self._full_stops = torch.tensor([self.tokenizer(stop)["input_ids"][-1] for stop in (".", " .")], device=device)

    def encode(self, sentences: Sequence[str]) -> Tensor:
        rows = [torch.tensor(ids[:MAX_TOKENS]) for ids in self.tokenizer(list(sentences))["input_ids"]]
        return pad_sequence(rows, batch_first=True, padding_value=PADDING).to(self.gpt2.device)

    def decode(self, captions: Tensor) -> list[str]:
        return [self.tokenizer.decode(row[row != PADDING]).strip() for row in captions]

    def token_losses(self, prefix: Tensor, captions: Tensor) -> Tensor:
        """(N, T) fp32: each token's cross-entropy in nats, and zero at the padding."""
        real = captions != PADDING
        # Attention is causal and the padding comes last, so it needs no mask.
        inputs = torch.cat([prefix, self.gpt2.transformer.wte(captions[:, :-1].clamp(min=0)).float()], 1)
        hidden = self.gpt2.transformer(inputs_embeds=inputs, use_cache=False).last_hidden_state
        logits = self.gpt2.lm_head(hidden[:, prefix.shape[1] - 1 :][real])
        losses = F.cross_entropy(logits.float(), captions[real], reduction="none")
        return losses.new_zeros(captions.shape).masked_scatter(real, losses)

    @torch.no_grad()
    def greedy(self, prefix: Tensor) -> Tensor:
        """The likeliest token at each step, up to and including a full stop."""
        from transformers import DynamicCache

        inputs, cache = prefix, DynamicCache()
        captions = torch.full((len(prefix), MAX_TOKENS), PADDING, device=prefix.device)
        rows = torch.arange(len(prefix), device=prefix.device)
        for step in range(MAX_TOKENS):
            # The cache goes by position, since its keyword differs between versions of transformers.
            output = self.gpt2.transformer(None, cache, inputs_embeds=inputs, use_cache=True)
            tokens = self.gpt2.lm_head(output.last_hidden_state[:, -1]).argmax(1)
            captions[rows, step] = tokens
            (unfinished,) = torch.isin(tokens, self._full_stops, invert=True).nonzero(as_tuple=True)
            if not len(unfinished):
                break
            # transformers' `generate` keeps finished captions in the batch, and took half as long again on a CPU.
            if len(unfinished) < len(rows):
                rows, tokens = rows[unfinished], tokens[unfinished]
                cache.batch_select_indices(unfinished)
            inputs = self.gpt2.transformer.wte(tokens[:, None]).float()
        return captions[:, : step + 1]
