"""What can be done on a replayed machine, and which files are refused."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from capturing import (
    ABSENT,
    REFUSED,
    SAMPLE,
    capture,
    edited,
    replay,
    replayed_status,
)
from guarding import needs_container
from harness import (
    GIB,
    stat_fields,
    wait_for,
)


class TestReplayedMachine:
    def test_a_real_h200_is_free_though_its_driver_holds_memory(self):
        (gpu,) = replayed_status(SAMPLE.with_name("capture-h200.json"))["gpus"]
        assert (gpu["name"], gpu["state"], gpu["processes"]) == ("NVIDIA H200", "free", [])
        assert (gpu["memory_total_bytes"] >> 20, gpu["power_limit_w"]) == (143771, 700)

    def test_the_sample_of_format_1_still_opens(self):
        """It is released: never take it again."""
        status = replayed_status(SAMPLE)
        found = [
            (
                gpu["vendor"],
                gpu["state"],
                [(p["role"], p["memory_bytes"]) for p in gpu["processes"]],
            )
            for gpu in status["gpus"]
        ]
        assert found == [
            ("nvidia", "leased", [("job", 20 * GIB), ("intruder", GIB)]),
            ("nvidia", "free", [("tolerated", GIB // 8)]),
            ("amd", "busy", [("unleased", 8 * GIB)]),
            ("amd", "free", []),
        ]
        assert status["gpus"][0]["uuid"] == "GPU-00000001-0000-0000-0000-000000000000"
        assert status["gpus"][0]["processes"][0]["utilization"] == 0.9
        assert status["gpus"][1]["processes"][0]["name"] == "Xorg"
        assert [waiter["count"] for waiter in status["queue"]] == [2]

    def test_run_gets_a_free_gpu_although_a_waiter_wants_it(self, stage):
        machine = stage(SAMPLE)
        job = machine.run("--gpus", 1, "--", "printenv", "CUDA_VISIBLE_DEVICES")
        assert (job.returncode, job.out.count(",")) == (0, 0)
        assert [gpu["index"] for gpu in job.report["gpus"]] == [1]
        assert machine.run("--gpu-ids", 0, "--wait", 0, "--", "true").returncode != 0

    @needs_container
    def test_a_job_can_be_fenced_in(self, stage):
        job = stage(SAMPLE).run("--fence", "--", "sh", "-c", 'ls "$GPUDIBS_SYSROOT/dev"')
        assert re.findall(r"nvidia\d", job.out) == ["nvidia1"], job.err

    def test_a_captured_pid_never_names_a_process_of_this_machine(self, stage, tmp_path):
        def point_at_us(content):
            for key, answer in content["calls"].items():
                if "Compute" in key and key.endswith("(gpu0)") and answer.get("entries"):
                    answer["entries"][0]["pid"] = os.getpid()
            content["files"]["sys/devices/virtual/kfd/kfd/proc/1/vram_0"] = {"text": "1\n"}

        machine = stage(edited(tmp_path, point_at_us))
        first = machine.status()["gpus"][0]["processes"][0]
        assert (first["pid"], first["name"]) == (ABSENT + os.getpid(), None)
        kfd = Path(machine.env["GPUDIBS_SYSROOT"], "sys/class/kfd/kfd/proc")
        assert (kfd / str(ABSENT + 1)).exists()
        assert not (kfd / "1").exists()

    def test_a_dead_stand_in_keeps_its_pid_and_none_outlasts_the_machine(self, simulate):
        host = simulate("none")
        script = 'cat "$GPUDIBS_SIM/pids.json"; echo "$GPUDIBS_SIM"; echo up; read line'
        simulator = host.start("gpudibs-sim", "--replay", SAMPLE, "--", "sh", "-c", script)
        mapping, directory, _ = simulator.await_text("up\n").out.splitlines()
        pids = list(json.loads(mapping).values())
        os.kill(pids[0], signal.SIGTERM)
        os.kill(pids[-1], signal.SIGSTOP)
        wait_for(lambda: stat_fields(pids[0])[0] == "Z", "a zombie")
        simulator.kill()
        wait_for(lambda: not any(map(stat_fields, pids)), "the end of the stand-ins")
        assert not Path(directory).exists()

    def test_a_call_that_the_capture_lacks_is_not_supported(self, tmp_path):
        def forget_power(content):
            del content["symbols"]["nvmlDeviceGetPowerUsage"]
            del content["calls"]["nvmlDeviceGetPowerUsage(gpu0)"]

        gpu = replayed_status(edited(tmp_path, forget_power))["gpus"][0]
        assert (gpu["power_w"], gpu["fault"], gpu["power_limit_w"]) == (None, None, 700)

    def test_doctor_gets_the_answers_that_status_has_no_use_for(self, simulate, stage):
        def modes(machine):
            checks = json.loads(machine.call("gpudibs", "doctor", "--json").out)["checks"]
            return [check for check in checks if re.search("persistence|compute", check["name"])]

        machine = simulate("1xh100")
        assert modes(stage(capture(machine))) == modes(machine) != []

    def test_entries_of_an_unexpected_size_mislead_again(self, tmp_path):
        def widen(content):
            answer = content["calls"]["nvmlDeviceGetComputeRunningProcesses_v2(gpu0)"]
            answer["entry_bytes"] = 32
            for entry in answer["entries"]:
                entry["rest"].append(1)

        processes = replayed_status(edited(tmp_path, widen))["gpus"][0]["processes"]
        assert [(each["pid"] == 1, bool(each["name"])) for each in processes] == [
            (False, True),
            (True, False),
        ]

    def test_the_simulators_own_commands_say_why_they_cannot_work(self):
        assert "this one is replayed" in replay(SAMPLE, "gpudibs-sim", "use").stderr


class TestRefusal:
    def assert_refused(self, path, cause, tmp_path):
        temporary = tmp_path / "tmp"
        temporary.mkdir(exist_ok=True)
        result = replay(path, "echo", "ran", env={"TMPDIR": str(temporary)})
        assert (result.returncode, result.stdout) == (REFUSED, "")
        assert re.fullmatch(f"gpudibs-sim: .*{cause}.*; .+", result.stderr.splitlines()[-1])
        assert list(temporary.iterdir()) == []

    @pytest.mark.parametrize(
        ("content", "cause"),
        [
            (b"", "it is empty"),
            (b"\x1f\x8b\x08\x00", "not a capture"),
            (b'{"gpus": []}', "not a capture"),
            (b"[" * 100000, "not a capture"),
            (b" " * (16 << 20) + b"{}", "larger than 16"),
            (b'{"format": "gpudibs-capture", "version": 2}', "has format 2"),
            (b'{"format": "gpudibs-capture", "version": 1}', "no proper 'symbols'"),
            (b'{"format": "gpudibs-capture",\n oops "version": 1}', "damaged at line 2"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_of_what_is_no_capture_of_ours(self, tmp_path, content, cause):
        (tmp_path / "file").write_bytes(content)
        self.assert_refused(tmp_path / "file", cause, tmp_path)

    def test_of_what_is_no_file(self, tmp_path):
        os.mkfifo(tmp_path / "fifo")
        self.assert_refused(tmp_path / "fifo", "it is empty", tmp_path)
        self.assert_refused(tmp_path / "missing", "No such file", tmp_path)
        self.assert_refused(tmp_path, "Is a directory", tmp_path)

    def test_of_one_that_is_cut_short(self, tmp_path):
        whole = SAMPLE.read_bytes()
        for length in 40, whole.index(b"true") + 2, whole.index(b"NVIDIA"), len(whole) - 2:
            (tmp_path / "file").write_bytes(whole[:length])
            self.assert_refused(tmp_path / "file", f"cut short after {length} bytes", tmp_path)

    @pytest.mark.parametrize(
        ("files", "cause"),
        [
            ({"sys/../../../escaped": {"text": ""}}, "a path leads out"),
            ({"TMP/escaped": {"text": ""}}, "a path leads out"),
            ({"sys/a": {"link": "TMP"}}, "a link leads out"),
            ({"sys/a": {"link": "../.."}}, "a link leads out"),
            ({"sys/a": {"link": ".."}, "sys/b": {"link": "a/.."}}, "a link leads out"),
            ({"sys/a": {"link": ".."}, "sys/a/escaped": {"text": ""}}, "no file 'sys/a/escaped'"),
            ({"sys" + "/a" * 40: {"text": ""}}, "too long"),
        ],
    )
    def test_of_paths_that_would_leave_the_machine(self, tmp_path, files, cause):
        files = json.loads(json.dumps(files).replace("TMP", str(tmp_path)))
        self.assert_refused(edited(tmp_path, lambda it: it["files"].update(files)), cause, tmp_path)
        assert not list(tmp_path.rglob("escaped"))

    def test_of_names_that_would(self, tmp_path):
        claim = edited(tmp_path, lambda it: it["claims"][0].update(id="../x"))
        self.assert_refused(claim, "a claim has the id", tmp_path)
        node = edited(tmp_path, lambda it: it["processes"][0].update(nodes={"3": "../x"}))
        self.assert_refused(node, "a device node is called", tmp_path)

    def test_of_options_that_describe_another_machine(self):
        command = ["gpudibs-sim", "--replay", SAMPLE, "--fault", "hang", "true"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == REFUSED
        assert "leave out" in result.stderr
