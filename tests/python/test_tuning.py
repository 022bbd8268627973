import os
import signal
import threading
import time

import kernsmith
import numpy as np
import pytest
from descriptors import subtract
from numpy.testing import assert_array_equal


def test_a_tuned_program_uses_its_winner_at_once(tmp_path, device, rng):
    db = tmp_path / "kernels.db"
    program = kernsmith.compile(subtract(), device=device, db=db)
    frozen = kernsmith.compile(subtract(), device=device, db=db, frozen=True)
    [kernel] = kernsmith.tune(program, dims={"m": 8, "n": 512}, budget="500ms")
    assert (kernel.error, kernel.estimated) == ("", device == "sim")
    assert "width=" in kernel.config
    assert 0 < kernel.seconds <= kernel.default_seconds

    a, b = rng.random((2, 8, 512), np.float32)
    for each in (program, frozen):
        assert_array_equal(each(a, b), a - b)
    assert (program.stats()["tuned"], frozen.stats()["tuned"]) == (1, 0)


def test_bad_options_are_refused():
    for budget in (0, -1, float("nan"), "soon", "5 days"):
        with pytest.raises(ValueError, match="is not a time"):
            kernsmith.tune(subtract(), budget=budget)
    with pytest.raises(ValueError, match="there is no dim 'k'"):
        kernsmith.tune(subtract(), device="cpu", dims={"k": 1})
    with pytest.raises(TypeError, match="its own device"):
        kernsmith.tune(kernsmith.compile(subtract(), device="cpu"), device="sim")


def workers():
    with open(f"/proc/self/task/{os.getpid()}/children") as children:
        return children.read().split()


def test_ctrl_c_stops_a_search_before_it_has_a_winner(tmp_path):
    def interrupt():
        while not workers():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        kernsmith.tune(subtract(), device="cpu", db=tmp_path / "kernels.db", budget="1h")
    signal.signal(signal.SIGINT, previous)
    assert not workers()
    program = kernsmith.compile(subtract(), device="cpu", db=tmp_path / "kernels.db")
    assert program.stats()["tuned"] == 0


def test_a_card_with_no_room_for_a_context_says_so(python, monkeypatch):
    monkeypatch.setenv("KERNSMITH_SIM_MEMORY", "0")
    script = """
        import descriptors, kernsmith
        try:
            kernsmith.tune(descriptors.subtract(), device="sim")
        except kernsmith._core.DeviceUnavailable as error:
            print(error)
    """
    assert "no room for a context" in python(script)
