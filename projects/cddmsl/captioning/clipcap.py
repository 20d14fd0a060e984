"""ClipCap: a mapper learns to make a frozen GPT-2 caption images."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModel
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from cddmsl.errors import InputError
from cddmsl.models.mapper import Mapper
from cddmsl.models.precision import autocast, compute_type, freeze

MAX_CAPTION_TOKENS = 40
_PADDING = -1


@MODELS.register_module()
class ClipCap(BaseModel):
    """The defaults are the paper's size.

    Args:
        language_model: GPT-2, on the hub or in a folder. `init_weights` loads it, and checkpoints leave it out.
    """

    def __init__(
        self,
        embed_dim: int,
        width: int = 768,
        image_tokens: int = 40,
        prefix_tokens: int = 40,
        layers: int = 8,
        language_model: str = "openai-community/gpt2",
        precision: str = "auto",
    ) -> None:
        super().__init__()
        self.mapper = Mapper(embed_dim, width, image_tokens, prefix_tokens, layers)
        self.language_model, self.precision = language_model, precision
        self._frozen: dict[str, Any] = {}

    @property
    def compute_type(self) -> torch.dtype:
        return compute_type(self.precision, self.mapper.prefix_const.device)

    def init_weights(self) -> None:
        from transformers import AutoTokenizer, GPT2LMHeadModel  # Slow to import, and only this job needs them.

        try:
            gpt2 = GPT2LMHeadModel.from_pretrained(self.language_model).to(self.mapper.prefix_const.device)
            self._frozen = {"gpt2": gpt2, "tokenizer": AutoTokenizer.from_pretrained(self.language_model)}
        except OSError as error:
            raise InputError(
                f"{self.language_model} could not be loaded. Connect to the internet, or set "
                "mapper.model.language_model to a folder that holds GPT-2."
            ) from error
        if gpt2.config.n_embd != self.mapper.prefix_const.shape[1]:
            raise InputError(f"{self.language_model} needs model.v2l.width={gpt2.config.n_embd}.")
        freeze(gpt2, self.compute_type)

    def forward(self, embedding: Sequence[Tensor], caption: Sequence[str], mode: str = "loss") -> dict[str, Tensor]:
        losses = self.token_losses(torch.stack(list(embedding)), caption)
        return {"loss_caption": losses.mean()}

    def token_losses(self, embeddings: Tensor, captions: Sequence[str]) -> Tensor:
        """The cross-entropy, in nats, of each token of `captions`, given the images' (N, embed_dim) embeddings."""
        gpt2, tokenizer = self._frozen["gpt2"], self._frozen["tokenizer"]
        rows = [torch.tensor(ids[:MAX_CAPTION_TOKENS]) for ids in tokenizer(list(captions))["input_ids"]]
        tokens = pad_sequence(rows, batch_first=True, padding_value=_PADDING).to(embeddings.device)
        real = tokens != _PADDING
        with autocast(self.precision, embeddings.device):
            prefix = self.mapper(embeddings)
            # Attention is causal and the padding comes last, so it needs no mask.
            inputs = torch.cat([prefix, gpt2.transformer.wte(tokens[:, :-1].clamp(min=0)).float()], 1)
            hidden = gpt2.transformer(inputs_embeds=inputs, use_cache=False).last_hidden_state
            logits = gpt2.lm_head(hidden[:, prefix.shape[1] - 1 :][real])
        return F.cross_entropy(logits.float(), tokens[real], reduction="none")
