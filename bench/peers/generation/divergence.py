"""What quantised activations and a float16 cache cost, against the same weights in float32."""

from pathlib import Path
from typing import Any

import gguf
import torch
import torch.nn.functional as F
import transformers
from contest import LLAMA_CPP, OURS, Standing

from generation.files import PRETRAINED, in_gguf
from generation.subject import Subject

hf: Any = transformers

TOKENS = 512


def in_float32(path: Path) -> Any:
    """transformers' model, with the weights that the gguf package finds in the file."""
    hf.logging.disable_progress_bar()
    model = hf.AutoModelForCausalLM.from_pretrained(PRETRAINED, dtype=torch.float32)
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for parameter, weight in model.named_parameters():
        name, heads = in_gguf(parameter)
        values = torch.tensor(gguf.dequantize(stored[name].data, stored[name].tensor_type))
        if heads:
            values = values.view(heads, -1, 2, values.shape[1]).transpose(1, 2).flatten(0, 2)
        weight.copy_(values)
    return model


@torch.no_grad()
def divergence(subject: Subject) -> Standing:
    """The mean over a passage's tokens, in nats."""
    passage, context = subject.text(1, TOKENS), subject.context(TOKENS)
    ids = torch.from_numpy(passage)
    expected = in_float32(subject.path)(ids).logits[0].log_softmax(-1)
    logits = {
        OURS: subject.ours(ids).logits[0].float(),
        LLAMA_CPP: torch.from_numpy(context.feed(passage, all_logits=True)),
    }
    nats = {
        who: F.kl_div(each.log_softmax(-1), expected, log_target=True, reduction="batchmean").item()
        for who, each in logits.items()
    }
    if not all(each < 0.1 for each in nats.values()):
        raise SystemExit(f"the logits are wrong: their KL divergences are {nats}")
    return Standing({}, divergence=nats)
