"""Holds a model of ours, on any device, against transformers' own on the CPU."""

import torch
from torch.utils._pytree import tree_map_only


def on(model, inputs):
    return tree_map_only(torch.Tensor, lambda x: x.to(model.device), inputs)


def relative_error(got, expected):
    return ((got.cpu().float() - expected).norm() / expected.norm()).item()


def assert_close(ours, theirs, tolerance=2e-4):
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, check_device=False)


def assert_same_logits(ours, theirs, tolerance=2e-4, **inputs):
    """But for those of padding, which mean nothing."""
    got, expected = ours(**on(ours, inputs)).logits.cpu(), theirs(**inputs).logits
    seen = inputs["attention_mask"].bool() if "attention_mask" in inputs else ...
    assert_close(got[seen], expected[seen], tolerance)


def assert_same_generation(ours, theirs, max_new_tokens=6, **settings):
    settings |= {"max_new_tokens": max_new_tokens, "eos_token_id": None}
    settings |= {"return_dict_in_generate": True, "output_logits": True}
    results = []
    for model in (ours, theirs):
        torch.manual_seed(1)
        results.append(model.generate(**on(model, settings)))
    assert results[0].sequences.tolist() == results[1].sequences.tolist()
    assert_close(results[0].logits, results[1].logits)
    return results
