"""The database under real commands: its keys, its faults, `db verify` and `db prune`."""

import ctypes
import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

# Preloaded, it makes SQLite's writes fail. Nothing else here uses pwrite64.
FULL_DISK = """
#include <errno.h>
long pwrite64(int file, const void* bytes, unsigned long count, long offset) {
  errno = ENOSPC;
  return -1;
}
"""


def sql(db, script):
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(script)


def obey_permissions():
    """For a child, since root may otherwise write anywhere."""
    drop_capability, override_permissions = 24, 1  # PR_CAPBSET_DROP and CAP_DAC_OVERRIDE.
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0) == 0


@pytest.fixture
def run(fresh, affine, device):
    """Runs a program, checks it, and returns the report with the warnings."""

    def run(*arguments, **options):
        program = ["run", fresh.save(affine), "--device", device, "--check", "--json"]
        result = fresh(*program, *arguments, **options)
        return json.loads(result.stdout) | {"warnings": result.stderr.splitlines()}

    return run


def test_each_fault_gives_the_right_result_and_one_warning(fresh, run):
    assert run()["warnings"] == []
    sound = fresh.db.read_bytes()

    def check(damaged, phrase):
        fresh.db.write_bytes(damaged)
        first, second = run(), run()
        (warning,) = first["warnings"]
        assert phrase in warning
        assert (second["warnings"], second["compiles"]) == ([], 0)

    flipped = bytearray(sound)
    flipped[sound.index(b"\x7fELF") + 20] ^= 1
    check(flipped, "a binary is damaged")
    check(sound[: len(sound) // 2], ".damaged-")
    check(sound[:100] + b"x" * (len(sound) - 100), ".damaged-")
    assert len(list(fresh.folder.glob("fresh.db.damaged-*"))) == 2


class TestOutOfReach:
    """`run` checks each result against the reference."""

    @pytest.fixture
    def device(self):
        return "cpu"

    @staticmethod
    def expect(report, phrase, *, compiled):
        (warning,) = report["warnings"]
        assert phrase in warning
        assert (report["check"], report["compiles"] > 0) == ("passed", compiled)

    @pytest.mark.parametrize(
        ("home", "phrase"),
        [("", "no home"), ("/dev/null", "Not a directory"), ("{}/missing", "Permission denied")],
    )
    def test_no_home(self, fresh, run, home, phrase):
        (homes := fresh.folder / "homes").mkdir(0o555)
        env = {"HOME": home.format(homes), "XDG_CACHE_HOME": "", "KERNSMITH_DB": ""}
        self.expect(run(env=env, preexec_fn=obey_permissions), phrase, compiled=True)

    def test_a_read_only_home(self, fresh, run):
        (home := fresh.folder / "home").mkdir()
        env = {"HOME": str(home), "XDG_CACHE_HOME": "", "KERNSMITH_DB": ""}
        run(env=env)
        db = home / ".cache/kernsmith/kernels.db"
        sql(db, "DELETE FROM jobs")  # So that the next run has something to write.
        db.chmod(0o400)
        db.parent.chmod(0o500)
        self.expect(run(env=env, preexec_fn=obey_permissions), "readonly", compiled=False)

    def test_a_full_disk(self, fresh, run, tuning):
        library = fresh.folder / "full_disk.so"
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
        subprocess.run(command, input=FULL_DISK, text=True, check=True)
        fresh.merge(tuning)
        before = fresh.db.read_bytes()
        self.expect(run(env={"LD_PRELOAD": str(library)}), "disk is full", compiled=True)
        assert fresh.db.read_bytes() == before
        assert run()["warnings"] == []

    def test_the_compilers_disk_is_full_too(self, fresh, affine):
        (disk := fresh.folder / "disk").mkdir()
        fill = f"mount -t tmpfs -o size=4k none {disk} && echo > {disk}/filler"
        unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
        if subprocess.run([*unshare, fill], capture_output=True).returncode != 0:
            pytest.skip("no file system can be mounted here")
        command = [fresh.program, "run", fresh.save(affine), "--device=cpu", "--check"]
        script = f'{fill} && TMPDIR={disk} "$0" "$@" --db {disk}/kernels.db'
        subprocess.run([*unshare, script, *command], cwd=fresh.folder, check=True)

    @pytest.mark.slow
    @pytest.mark.parametrize("lock", ["EXCLUSIVE", "IMMEDIATE"])
    def test_a_locked_file(self, fresh, run, lock):
        run()
        sql(fresh.db, "DELETE FROM jobs")
        with closing(sqlite3.connect(fresh.db)) as holder:
            holder.execute(f"BEGIN {lock}")
            self.expect(run(), "locked", compiled=lock == "EXCLUSIVE")
        after = run()
        assert (after["warnings"], after["compiles"]) == ([], 0)


def test_a_changed_template_misses(fresh, run, source_dir):
    """Templates are embedded as text, so editing the program is like building it from others."""
    line = b"using int16 = short;"
    assert line in (source_dir / "templates/common/types.h").read_bytes()
    run()
    original = fresh.program
    simulator = original.parent.parent / "lib/libkernsmith-sim.so"
    fresh.program = fresh.folder / "kernsmith"
    shutil.copy(original, fresh.program)
    env = {"KERNSMITH_SIM": str(simulator)}
    assert run(env=env)["compiles"] == 0
    fresh.program.write_bytes(original.read_bytes().replace(line, b"typedef short int16;"))
    assert run(env=env)["cache_hits"] == 0


def test_a_moved_installation_hits_and_another_target_misses(fresh, run, build_dir, device):
    run()
    for part in ("bin/kernsmith", "lib/libkernsmith-sim.so"):
        (fresh.folder / part).parent.mkdir()
        shutil.copy(build_dir / part, fresh.folder / part)
    fresh.program = fresh.folder / "bin/kernsmith"
    fresh.db = fresh.db.rename(fresh.folder / "moved.db")
    assert run()["compiles"] == 0

    if device == "sim":
        other = fresh.json("run", "program.json", "--device", "sim:sm_86")
        assert other["cache_hits"] == 0
        return
    cpu = fresh.json("doctor", "--device", "cpu")["devices"][0]
    if "(portable)" not in cpu["model"]:
        assert run(env={"KERNSMITH_CPU_ISA": "portable"})["cache_hits"] == 0
    wrapper = fresh.folder / "c++"
    wrapper.write_text(f'#!/bin/sh\nexec {cpu["compiler"].rpartition("(")[2][:-1]} "$@"\n')
    wrapper.chmod(0o755)
    assert run(env={"KERNSMITH_CXX": str(wrapper)})["cache_hits"] == 0


@pytest.mark.slow
def test_32_processes_open_one_new_database(fresh, affine):
    def arguments(number):
        """Sixteen compile one kernel, and sixteen each their own."""
        ops = [{"out": "y", "op": "mul", "in": ["x", max(number, 15)]}]
        file = fresh.save(affine | {"ops": ops}, f"{number}.json")
        return ["run", file, "--check", "--db", fresh.db, "--device", ["cpu", "sim"][number % 2]]

    commands = [arguments(number) for number in range(32)]
    options = {"cwd": fresh.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    processes = [subprocess.Popen([fresh.program, *command], **options) for command in commands]
    assert [(p.communicate(timeout=600)[1], p.returncode) for p in processes] == [(b"", 0)] * 32
    assert fresh.json("db", "verify")["totals"]["jobs"] == 2 + 16
    assert [fresh.json(*command)["compiles"] for command in commands] == [0] * 32


class TestUpkeep:
    @pytest.fixture
    def device(self):
        return "sim"

    def test_damaged_rows_are_named_and_then_removed(self, fresh, run, tuning):
        run()
        fresh.merge(tuning)
        assert "All is sound" in fresh("db", "verify").stdout
        sql(
            fresh.db,
            """UPDATE binaries SET ptx = 'other' WHERE rowid = 1;
               UPDATE winners SET config = 'width=x' WHERE label = 'dequant4';
               UPDATE measurements SET outcome = '?' WHERE rowid = 1;
               UPDATE jobs SET descriptor = 'lost' WHERE label = 'negate';""",
        )
        before = fresh.db.read_bytes()
        damage = fresh.json("db", "verify", status=1)["damage"]
        assert [line.split()[1] for line in damage] == ["binary", "winner", "measurement", "job"]
        assert fresh.db.read_bytes() == before

        assert fresh.json("db", "prune")["removed"]["damaged_rows"] == 4
        totals = fresh.json("db", "verify")["totals"]
        assert (totals["winners"], totals["measurements"], totals["jobs"]) == (1, 3, 1)

    def test_a_damaged_file_is_set_aside_only_by_pruning(self, fresh, run, tuning):
        fresh.merge(tuning)
        run()
        fresh.db.write_bytes(fresh.db.read_bytes()[:-4096])
        assert "malformed" in fresh.json("db", "verify", status=1)["damage"][0]
        fresh.refuses("db", "list", saying=["malformed"], status=1)
        assert not list(fresh.folder.glob("*.damaged-*"))
        assert "2 of its winners" in fresh("db", "prune").stderr
        assert fresh.json("db", "export", "dequant4")["winners"][0]["seconds"] == 0.25

    def test_pruning_takes_what_is_idle_or_too_much_and_no_winner(self, fresh, run, tuning):
        fresh.merge(tuning)
        run()
        sql(
            fresh.db,
            """INSERT INTO measurements SELECT 'abandoned', bucket, device, threads, config,
                 outcome, seconds, spread, estimated, detail, stored_at FROM measurements;
               UPDATE measurements SET stored_at = stored_at - 10 * 86400;
               UPDATE binaries SET used_at = used_at - 10 * 86400;""",
        )
        assert set(fresh.json("db", "prune")["removed"].values()) == {0}
        run()
        removed = fresh.json("db", "prune", "--unused-for", "7d")["removed"]
        assert (removed["binaries"], removed["measurements"]) == (0, 4)

        report = fresh.json("db", "prune", "--max-size", "0")
        assert report["bytes_before"] > report["bytes_after"] == fresh.db.stat().st_size
        totals = report["totals"]
        assert (totals["binaries"], totals["winners"], totals["measurements"]) == (0, 2, 4)

    def test_bad_input(self, fresh):
        fresh.refuses("db", "verify", saying=["no such store"])
        fresh.refuses("db", "prune", saying=["no such store"])
        fresh.refuses("db", "prune", "--max-size", "large", saying=["--max-size", "500MB"])
        sql(fresh.db, "CREATE TABLE recipes (name)")
        before = fresh.db.read_bytes()
        for verb in ("verify", "prune"):
            fresh.refuses("db", verb, saying=["another program"], status=1)
        assert fresh.db.read_bytes() == before
