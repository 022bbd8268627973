"""Low-bit layers meet their goals by the simulator's counters, and in real machine code."""

import low_bit_counters
import pytest
import sass
from suite import kernsmith

LISTING = """
.L_x_0:
        /*0000*/                   LDG.E.U16 R4, desc[UR4][R2.64] ;
.L_x_1:
        /*0010*/               @P0 LDGSTS.E.BYPASS.128 [R5], [R6.64] ;
        /*0020*/                   HMMA.16816.F32 R8, R12, R16, R8 ;
        /*0030*/                   STL [R1], R40.reuse ;
        /*0040*/              @!P1 BRA `(.L_x_1) ;
        /*0050*/                   BRA `(.L_x_0) ;
        /*0060*/               @P2 BRA `(.L_x_2) ;
.L_x_2:
        /*0070*/                   BRA `(.L_x_2);
"""


def test_the_main_loop_is_the_one_that_multiplies():
    loop = sass.main_loop(LISTING)
    assert (len(loop.opcodes), loop.products) == (4, 16 * 8 * 16)
    assert (loop.load_bytes, loop.spills, loop.registers) == ({16: 1}, 1, 41)


@pytest.fixture(scope="module")
def layers(build_dir):
    return low_bit_counters.layers(build_dir)


@pytest.mark.slow
@pytest.mark.parametrize("sm", [80, 89, 90])
@pytest.mark.parametrize("batch", [1, 16, 32])
def test_the_plain_layer_takes_few_instructions(build_dir, layers, sm, batch):
    name = low_bit_counters.PLAIN
    layer = low_bit_counters.count(build_dir, sm, name, layers[name], batch)
    # A block that has a part of K needs only a part of each sector of scales.
    assert set(layer.missed_goals()) <= {"sectors"}
    assert layer.code_sectors <= 1.01


@pytest.mark.slow
def test_weights_are_loaded_16_bytes_at_a_time(build_dir, layers):
    for descriptor in layers.values():
        cubin = kernsmith(build_dir, "emit", descriptor, 80, "--format=cubin")
        loop = sass.main_loop(sass.disassemble(cubin))
        assert (set(loop.load_bytes), loop.spills) == ({16}, 0), descriptor["name"]
