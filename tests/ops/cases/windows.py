"""Convolution, pooling and grid sampling."""

import torch

from .products import whole
from .program import CLOSE, FLOATS, VALUE, cases


@cases(dtype=[torch.float32, torch.bfloat16, torch.float64, torch.int64], n=[9, 1, 2, 20], quick=1)
def convolutions(p, dtype):
    p.match = VALUE
    x = whole(p, dtype, 2, 16, "n", 7)
    p.conv2d(x, whole(p, dtype, 40, 16, 3, 3), whole(p, dtype, 40), padding=1)
    p.conv2d(x, whole(p, dtype, 6, 8, 2, 3), stride=[2, 1], dilation=[1, 2], groups=2)
    p.conv2d(x, whole(p, dtype, 32, 1, 3, 3), stride=2, padding=1, groups=16)


@cases(channels=[3, 1, 20, 24, 80], kernel=[7, 1, 2], quick=1)
def counts_of_channels(p, channels, kernel):
    p.match = VALUE
    x = whole(p, torch.float32, 1, channels, 10, 11)
    filters = whole(p, torch.float32, 33, channels, kernel, kernel)
    p.conv2d(x, filters, stride=2, padding=kernel // 2)
    last = whole(
        p, torch.float32, 1, channels, 8, 9, strides=[72 * channels, 1, 9 * channels, channels]
    )
    p.conv2d(last, filters, padding="same")


@cases(stride=[2, 1, 3, 4], dilation=[1, 2, 3], kernel=[3, 2], quick=1)
def transposed(p, stride, dilation, kernel):
    p.match = VALUE
    x = whole(p, torch.float32, 2, 4, 5, 3)
    how = {"stride": stride, "dilation": dilation, "padding": [1, 0]}
    p.conv_transpose2d(
        x, whole(p, torch.float32, 4, 3, kernel, 2), groups=2, output_padding=stride - 1, **how
    )
    p.conv_transpose2d(x, whole(p, torch.float32, 4, 1, kernel, 4), groups=4, **how)


@cases(quick=0)
def a_nan_reaches_only_its_own_results(p):
    p.match = VALUE
    x = p.given([[[1, 2, torch.nan, 4, 5]] * 2], torch.float32)
    p.conv_transpose1d(x, whole(p, torch.float32, 2, 2, 3), stride=2)
    p.conv1d(x, whole(p, torch.float32, 2, 2, 2))


@cases()
def other_ranks_and_bad_sizes(p):
    p.match = VALUE
    line, cube = whole(p, torch.float32, 4, 30), whole(p, torch.float32, 1, 2, 4, 5, 6)
    p.conv1d(line, whole(p, torch.float32, 5, 4, 3), stride=2, padding=4)
    p.conv3d(cube, whole(p, torch.float32, 3, 2, 2, 3, 2), padding=[1, 0, 1])
    p.conv_transpose1d(line, whole(p, torch.float32, 4, 2, 3), stride=2)
    p.conv_transpose3d(cube, whole(p, torch.float32, 2, 3, 2, 1, 2), stride=[1, 2, 1])
    how = {"stride": [2], "padding": [1], "dilation": [2], "output_padding": [0], "groups": 2}
    filters, bias = whole(p, torch.float32, 6, 2, 3), whole(p, torch.float32, 6)
    p.convolution(whole(p, torch.float32, 1, 4, 9), filters, bias, transposed=False, **how)
    p.max_pool1d(line, kernel_size=3, stride=2, dilation=2)
    p.max_pool3d(cube, kernel_size=[2, 3, 2], padding=1)
    p.adaptive_max_pool1d(line, output_size=7)
    p.adaptive_max_pool3d(cube, output_size=[3, 2, 4])
    p.match = CLOSE
    p.avg_pool1d(line, kernel_size=4, stride=3, padding=1)
    p.avg_pool3d(cube, kernel_size=2)
    p.adaptive_avg_pool1d(line, output_size=7)
    p.adaptive_avg_pool3d(cube, output_size=[3, 2, 4])
    grid = p.ordinary(torch.float32, 1, 2, 3, 4, 3, low=-1.3, high=1.3)
    p.grid_sampler(cube, grid, interpolation_mode=0, padding_mode=1, align_corners=False)
    p.conv1d(line, whole(p, torch.float32, 5, 3, 3))
    p.conv1d(line, whole(p, torch.float32, 5, 4, 31))
    p.conv1d(line, whole(p, torch.float32, 5, 2, 3), groups=2)
    p.conv1d(line, whole(p, torch.float32, 5, 4, 3), whole(p, torch.float32, 4))
    p.conv1d(line, whole(p, torch.float32, 5, 4, 3), stride=0)
    p.max_pool1d(line, kernel_size=3, padding=2)
    p.avg_pool1d(line, kernel_size=31)


@cases(dtype=FLOATS, ceil_mode=[True, False], n=[8, 3, 21], quick=1)
def pooling(p, dtype, ceil_mode):
    how = {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": ceil_mode}
    p.match = VALUE
    holes = p.ordinary(dtype, 2, 3, "n", 10, specials=0.2)
    p.max_pool2d_with_indices(holes, dilation=[1, 2], **how)
    p.adaptive_max_pool2d(holes, output_size=[3, 4])
    p.match = CLOSE
    x = p.ordinary(dtype, 2, 3, "n", 10)
    p.avg_pool2d(x, count_include_pad=ceil_mode, widened=True, **how)
    p.adaptive_avg_pool2d(x, output_size=[5, 3], widened=True)


@cases(quick=0)
def large_windows(p):
    x = p.ordinary(torch.float32, 1, 20, 13, 12, strides=[3120, 1, 240, 20])
    p.max_pool2d_with_indices(x, kernel_size=9, stride=3, padding=4)
    p.max_pool2d(p.ordinary(torch.float32, 2, 3, 13, 12), kernel_size=[5, 9], stride=2, padding=2)
    p.match = VALUE
    last = whole(p, torch.float32, 1, 20, 13, 12, strides=[3120, 1, 240, 20])
    p.conv2d(last, whole(p, torch.float32, 20, 1, 9, 9), padding=4, groups=20)
    p.match = CLOSE
    p.avg_pool2d(x, kernel_size=[10, 9], stride=1, divisor_override=7)
    p.adaptive_avg_pool2d(x, output_size=1)


@cases(
    mode=["bilinear", "nearest", "bicubic"],
    padding_mode=["zeros", "border", "reflection"],
    align_corners=[False, True],
)
def grid_sampling(p, **how):
    p.match = CLOSE
    grid = p.ordinary(torch.float32, 2, 4, 9, 2, low=-1.6, high=1.6)
    p.grid_sample(p.ordinary(torch.float32, 2, 3, 5, 7), grid, **how)
