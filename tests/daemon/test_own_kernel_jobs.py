"""Users' kernels and the daemon: jobs carry a snapshot, and nothing else brings source."""

import json

import kernsmith
import pytest
from numpy.testing import assert_array_equal
from own_kernels import AFFINE, RIGHT, numbers, write_kernel

TOKEN = {"KERNSMITH_TOKEN": "0123456789abcdef"}


def save(machine, device):
    """Returns the command's arguments for a kernel whose default is slow."""
    (machine.folder / "affine.json").write_text(json.dumps(AFFINE))
    body = f"for (int k = 0; k < DELAY; ++k) static_cast<volatile int*>(y)[i] = k; {RIGHT}"
    kernel = write_kernel(machine.folder, device, body, parameters={"DELAY": [200, 0]})
    return ("affine.json", "--device", device, "--kernel", kernel)


def test_a_running_process_adopts_the_winner_for_source_that_has_since_changed(machine, device):
    kernel = save(machine, device)[-1]
    program = kernsmith.compile(AFFINE, kernels=[kernel], device=device, db=machine.db)
    x = numbers(4096)
    program(x)
    machine.wait_for(lambda: machine.sql("SELECT 1 FROM jobs"))
    assert len(machine.sql("SELECT 1 FROM jobs")) == 1  # None for the fallback, which has not run.
    write_kernel(machine.folder, device, "#error edited")

    def is_tuned():
        assert_array_equal(program(x), 3 * x + 1)
        return program.stats()["tuned"] == 1

    machine.daemon("--device", device, budget="10m")
    machine.wait_for(is_tuned)
    assert machine.sql("SELECT config, skeleton FROM winners") == [("DELAY=0", "user")]
    assert program.fallbacks == 0


def test_source_crosses_tcp_only_if_the_owner_allows_it(new_machine):
    server, client = new_machine(), new_machine()
    tune = ("tune", *save(client, "sim"), "--budget", "10m", "--server")
    closed = server.daemon("--listen", "127.0.0.1:0", env=TOKEN)
    refusal = client.kernsmith(*tune, "http://{}:{}".format(*closed.tcp), env=TOKEN, status=1)
    assert "--accept-source" in refusal["error"]
    assert server.sql("SELECT 1 FROM descriptors") == []

    socket = server.folder / "open.sock"
    opened = server.daemon(
        "--listen", "127.0.0.1:0", "--accept-source", "--socket", socket, env=TOKEN
    )
    for url in ("http://{}:{}".format(*opened.tcp), f"unix:{closed.socket}"):
        (tuned,) = client.kernsmith(*tune, url, env=TOKEN)["programs"][0]["kernels"]
        assert tuned["best"]["config"] == {"DELAY": 0}
    assert client.kernsmith("run", *save(client, "sim"))["tuned"] == 1


def test_exports_and_imports_never_carry_source(machine):
    machine.kernsmith("run", *save(machine, "sim"))
    assert "jobs" not in machine.kernsmith("db", "export", "--jobs")

    # The job as an export would have it, if one did.
    [(kernel, bucket, model, package)] = machine.sql(
        "SELECT kernel, bucket, device, text FROM jobs JOIN descriptors ON descriptor = hash"
    )
    job = {"kernel": kernel, "bucket": bucket, "model": model, "threads": 0, "device": "sim"}
    forged = {
        "format": "kernsmith-tuning",
        "version": 1,
        "jobs": [job | {"descriptor": "d", "dims": [4096]}],
        "descriptors": {"d": package.decode()},
    }
    (machine.folder / "forged.json").write_text(json.dumps(forged))
    assert "descriptors.d" in machine.kernsmith("db", "import", "forged.json", status=2)["error"]

    (machine.folder / "package.json").write_bytes(package)
    machine.kernsmith("tune", "package.json", "--device", "sim", status=2)
    with pytest.raises(ValueError, match="parse error"):
        kernsmith.tune(package, device="sim", db=machine.db)


def test_source_in_a_store_that_others_can_write_is_not_run(machine):
    machine.kernsmith("run", *save(machine, "sim"))
    machine.db.chmod(0o666)
    (job,) = machine.kernsmith("tune", "--pending", "--device", "sim", status=1)["jobs"]
    assert "not trusted" in job["kernel"]["error"]
    assert machine.sql("SELECT 1 FROM measurements") == []
