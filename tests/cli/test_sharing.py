"""`db export`, `db import`, `db pin`, and a base under the user's database."""

import copy
import json
import random
import subprocess

import pytest

EVERYTHING = ["db", "export", "--measurements", "--jobs"]


def only(tuning, **changes):
    """An export of the fixture's first winner, with changes."""
    return tuning | {"winners": [tuning["winners"][0] | changes], "jobs": []}


def places(value, path=()):
    """The path to every value in a JSON document."""
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def with_value(document, path, value):
    document = parent = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return document


def test_a_winner_travels_to_another_database_and_is_used(fresh, affine, device):
    program = [fresh.save(affine), "--device", device]
    fresh("tune", *program, "--budget", "100ms")
    fresh("db", "export", "--output", "tuned.json")
    (winner,) = fresh.json("db", "list")["winners"]

    other = ["--db", "other.db"]
    assert fresh.json("run", *program, *other)["tuned"] == 0
    fresh.refuses("db", "import", "other.db", saying=["other.db: this is a store", "db export"])
    assert fresh.json("db", "list", *other)["totals"]["jobs"] == 1
    fresh("db", "import", "tuned.json", *other)
    listed = fresh.json("db", "list", *other)
    assert (listed["winners"], listed["totals"]["jobs"]) == ([winner], 0)
    run = fresh.json("run", *program, *other, "--check")
    assert (run["tuned"], run["check"]) == (1, "passed")

    # As a base, the first database gives its binaries too.
    before = fresh.db.read_bytes()
    layered = {"env": {"KERNSMITH_BASE_DB": fresh.db.name}}
    run = fresh.json("run", *program, "--db", "own.db", "--check", **layered)
    assert (run["tuned"], run["check"]) == (1, "passed")
    assert run["cache_hits"] > 0
    assert fresh.json("db", "list", "--db", "own.db", **layered)["winners"][0]["base"]
    assert fresh.db.read_bytes() == before

    # A config that the kernel does not have is stored, and never runs.
    tuning = json.loads((fresh.folder / "tuned.json").read_text())
    fresh.merge(only(tuning, config=winner["config"] | {"width": -1}, pinned=True), *other)
    run = fresh.json("run", *program, *other, "--check")
    assert (run["tuned"], run["check"]) == (0, "passed")


class TestExport:
    def test_version_1_comes_back_byte_for_byte(self, fresh, tuning_file):
        fresh("db", "import", tuning_file)
        assert fresh(*EVERYTHING, text=False).stdout == tuning_file.read_bytes()
        assert fresh.json("db", "list")["totals"]["binaries"] == 0

    def test_winners_can_be_chosen(self, fresh, tuning):
        fresh.merge(tuning)

        def names(*arguments):
            return [winner["name"] for winner in fresh.json("db", "export", *arguments)["winners"]]

        assert names() == ["dequant4", "größe"]
        assert names("dequant4") == ["dequant4"]
        assert names("fedcba98") == names("--device", "sim:sm_90") == ["größe"]
        assert fresh.json("db", "export").keys() == {"format", "version", "winners"}
        fresh.refuses("db", "export", "dequant5", saying=["'dequant5'", "db list"])

    def test_a_job_carries_a_descriptor_that_was_saved_in_utf16(self, fresh, affine):
        text = json.dumps({"version": 1} | affine)
        (fresh.folder / "wide.json").write_text(text, encoding="utf-16")
        fresh("run", "wide.json", "--device", "sim")
        (carried,) = fresh.json(*EVERYTHING)["descriptors"].values()
        assert json.loads(carried) == json.loads(text)

    def test_mistyped_paths_are_refused(self, fresh, tuning):
        fresh.refuses("db", "export", saying=["no such store"])
        fresh.merge(tuning)
        fresh.refuses("db", "export", "--output", fresh.db, saying=["the store itself"])
        fresh("db", "verify")


class TestImport:
    def test_a_second_time_changes_nothing(self, fresh, tuning):
        first, second = fresh.merge(tuning), fresh.merge(tuning)
        counts = ["added", "replaced", "kept", "measurements", "jobs"]
        assert [first[count] for count in counts] == [2, 0, 0, 4, 1]
        assert [second[count] for count in counts] == [0, 0, 2, 0, 0]
        assert fresh.json(*EVERYTHING) == tuning

    @pytest.mark.parametrize(
        ("ours", "theirs", "replaced"),
        [
            ({}, {"seconds": 0.2}, True),
            ({}, {"seconds": 0.3}, False),
            ({}, {"seconds": 0.2, "default_seconds": 0.3}, False),  # Only a faster machine.
            ({}, {"seconds": 0.4, "pinned": True}, True),
            ({"pinned": True}, {"seconds": 0.1}, False),
            ({"pinned": True}, {"seconds": 0.1, "pinned": True}, False),
        ],
    )
    def test_a_pin_or_the_larger_gain_wins(self, fresh, tuning, ours, theirs, replaced):
        fresh.merge(only(tuning, **ours))
        assert fresh.merge(only(tuning, config={"width": 2}, **theirs))["replaced"] == replaced
        (winner,) = fresh.json("db", "list")["winners"]
        assert (winner["config"] == {"width": 2}) == replaced

    @pytest.mark.parametrize("pinned", [False, True])
    def test_a_config_that_was_found_wrong_is_refused(self, fresh, tuning, pinned):
        wrong = {"width": 2}
        fresh.merge(only(tuning, measurements=[{"config": wrong, "outcome": "wrong"}]))
        before = fresh.json("db", "list")["winners"]
        theirs = only(tuning, config=wrong, seconds=0.01, pinned=pinned)
        assert fresh.merge(theirs)["refused"] == 1
        assert "Refused 1 winner" in fresh("db", "import", fresh.save(theirs)).stdout
        assert fresh.json("db", "list")["winners"] == before

    def test_a_device_can_be_chosen(self, fresh, tuning):
        merged = fresh.merge(tuning, "--device", "sim:sm_90")
        assert (merged["added"], merged["measurements"], merged["jobs"]) == (1, 0, 0)

    @pytest.mark.parametrize(
        ("path", "value", "phrase"),
        [
            (["format"], "other", "db export"),
            (["version"], 2, "version: it is 2"),
            (["binaries"], [], "binaries"),
            (["winners", 1, "code"], "7f454c46", "winners[1].code"),
            (["winners", 1, "kernel"], "'; DROP TABLE winners", "winners[1].kernel"),
            (["winners", 1, "config", "width"], "4; abort()", "winners[1].config.width"),
            (["winners", 1, "config", "a=1 b"], 1, "no parameter's name"),
            (["winners", 1, "seconds"], "nan", "winners[1].seconds"),
            (["winners", 1, "seconds"], -1.0, "winners[1].seconds"),
            (["winners", 1, "threads"], 2**40, "winners[1].threads"),
            (["winners", 1, "model"], "NVIDIA H100", "estimates"),
            (["winners", 1, "estimated"], False, "estimates"),
            (["winners", 0, "sizes"], [2000, 64], '"2048,64"'),
            (["winners", 0, "measurements", 2, "outcome"], "fine", "measurements[2].outcome"),
            (["jobs", 0, "descriptor"], "other", "jobs[0].descriptor"),
            (["jobs", 0, "dims"], [9], "jobs[0].dims"),
            (["descriptors", "other"], "int main() {}", "descriptors.other"),
        ],
    )
    def test_one_bad_field_keeps_every_file_out(self, fresh, tuning, path, value, phrase):
        good = fresh.save(tuning, "good.json")
        bad = fresh.save(with_value(tuning, path, value), "bad.json")
        fresh.refuses("db", "import", good, bad, saying=["bad.json", phrase])
        assert not fresh.db.exists()

    def test_what_is_ambiguous_or_no_export_is_refused(self, fresh, tuning, affine):
        twice = fresh.save(tuning | {"winners": tuning["winners"] * 2})
        fresh.refuses("db", "import", twice, saying=["winners[2]", "the same kernel"])
        fresh.refuses("db", "import", fresh.save(affine), saying=["db export"])
        fresh.refuses("db", "import", "-", input=json.dumps(tuning)[:300], saying=["line 1"])
        fresh.refuses("db", "import", "/dev/zero", saying=["32 MiB"])

    def test_whatever_it_accepts_can_be_listed_exported_and_verified(self, fresh, tuning):
        odd = [None, True, -1, 0, 2**63, 1e300, 5e-324, "", "a b=c\0", [], [[]], {}, {"x": 1}]
        rng = random.Random(0)
        accepted = 0
        for number, path in enumerate(list(places(tuning))[1:]):
            fresh.db = fresh.folder / f"{number}.db"
            file = fresh.save(with_value(tuning, path, rng.choice(odd)))
            command = [fresh.program, "db", "import", file, "--db", fresh.db]
            result = subprocess.run(command, cwd=fresh.folder, capture_output=True)
            assert result.returncode in (0, 2), (path, result.stderr)
            if result.returncode == 0:
                accepted += 1
                for verb in (["db", "list"], EVERYTHING, ["db", "verify"]):
                    fresh(*verb)
        assert accepted > 5


class TestPin:
    def pins(self, command, **options):
        return [winner["pinned"] for winner in command.json("db", "list", **options)["winners"]]

    def test_pin_and_undo(self, fresh, tuning):
        fresh.merge(tuning)
        assert "(pinned)" in fresh("db", "pin", "dequant4").stdout
        assert self.pins(fresh) == [True, True]
        fresh("db", "pin", "--undo", "fedcba98")
        assert self.pins(fresh) == [True, False]

    def test_only_a_config_that_passed_can_be_set(self, fresh, tuning):
        fresh.merge(tuning)
        fresh.merge(only(tuning, bucket="8,64", sizes=[8, 64]))
        pin = ["db", "pin", "dequant4", "--set", "tile=1024"]
        fresh.refuses(*pin, saying=["2 match", "--sizes"])
        fresh.refuses(*pin, "--sizes", "100,64", saying=["[100, 64]"])
        pin += ["--sizes", "600,64"]
        fresh.refuses(*pin, "--set", "width=8", saying=["tile=1024 width=8", "tile=4096 width=16"])
        (winner,) = fresh.json(*pin, "--set", "width=4")["winners"]
        assert (winner["config"], winner["seconds"]) == ({"tile": 1024, "width": 4}, 0.75)
        assert self.pins(fresh) == [False, True, True]

    def test_a_schedule_is_set_by_its_name(self, fresh, tuning):
        gemm = {"schedule": 2, "tile": 64}
        configs = [gemm, {"schedule": 13, "stages": 4}, {"schedule": 13, "stages": 2}]
        timed = [
            {"config": config, "outcome": "timed", "seconds": seconds}
            for config, seconds in zip(configs, [1, 3, 2], strict=True)
        ]
        fresh.merge(only(tuning, config=gemm | {"overlap": 1}, measurements=timed))

        def pin(*settings):
            words = [word for setting in settings for word in ("--set", setting)]
            return fresh.json("db", "pin", "dequant4", *words)["winners"][0]["seconds"]

        fresh.refuses(
            "db", "pin", "dequant4", "--set", "schedule=gemv", saying=["gemm, wgmma_gemm"]
        )
        assert pin("overlap=0") == 1
        assert pin("stages=4", "schedule=wgmma_gemm") == 3
        assert pin("schedule=gemm") == 1
        assert pin("schedule=wgmma_gemm") == 2

    def test_tuning_leaves_a_pinned_winner(self, fresh, affine):
        program = [fresh.save(affine), "--device", "sim"]
        fresh("tune", *program, "--budget", "1ms")
        (pinned,) = fresh.json("db", "pin", "affine")["winners"]
        fresh("tune", *program, "--budget", "5s")
        assert fresh.json("db", "list")["winners"] == [pinned]

    def test_tuning_fails_if_a_pinned_winner_is_wrong(self, fresh, affine):
        tune = ["tune", fresh.save(affine), "--device", "cpu", "--budget", "1ms"]
        fresh(*tune)
        fresh("db", "pin", "affine")
        (cpu,) = fresh.json("doctor", "--device", "cpu")["devices"]
        compiler = cpu["compiler"].rpartition("(")[2].removesuffix(")")
        spoiler = fresh.folder / "c++"
        empty_kernel = 'extern "C" void kernsmith_kernel() {}'
        spoiler.write_text(f"#!/bin/sh\necho '{empty_kernel}' | '{compiler}' \"$@\"")
        spoiler.chmod(0o700)
        report = fresh.json(*tune, env={"KERNSMITH_CXX": str(spoiler)}, status=1)
        assert "its pinned config fails" in report["programs"][0]["kernels"][0]["error"]

    def test_a_bases_winner_is_pinned_in_the_users_database(self, fresh, tuning):
        fresh.merge(tuning, "--db", "base.db")
        layered = {"env": {"KERNSMITH_BASE_DB": "base.db"}}
        fresh("db", "pin", "dequant4", **layered)
        assert self.pins(fresh) == [True]
        fresh.refuses("db", "pin", "--undo", "größe", saying=["base"], status=1, **layered)


def test_a_descriptor_with_no_name_is_listed(fresh, tuning):
    fresh.merge(only(tuning, name=""))
    assert "(unnamed)  map 01234567" in fresh("db", "list").stdout
