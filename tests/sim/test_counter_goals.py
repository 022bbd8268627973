"""Our default kernels meet their goals beside Triton's, and both give PyTorch's results."""

import dataclasses

import pytest

pytest.importorskip("triton")
counters = pytest.importorskip("counters")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def comparisons(build_dir):
    return {each.name: each for each in counters.compare_all(build_dir, sm=80, rows=1024)}


def test_every_goal_is_met(comparisons):
    assert {name.split("/")[0] for name in comparisons} >= {
        *("unpack", "dequant4", "bias_gelu", "softmax", "layer_norm", "residual_rms_norm"),
        *("column_sum", "transpose", "linear_int4", "gemm", "prefill"),
    }
    assert [counters.describe(each) for each in comparisons.values() if each.missed_goals()] == []


def test_only_the_small_operands_count_as_broadcast(comparisons):
    products = tuple(counters.STREAMED_BY_PRODUCTS)
    others = [each for name, each in comparisons.items() if not name.startswith(products)]
    broadcast = set().union(*(each.broadcast for each in others))
    assert broadcast == {"scale", "bias", "weight"}


def test_the_goals_can_be_missed(comparisons):
    """Triton's unpack reads a byte at a time."""
    fair = comparisons["unpack/3"]
    swapped = dataclasses.replace(fair, ours=fair.triton, triton=fair.ours)
    assert {"sectors", "instructions"} <= set(swapped.missed_goals())
