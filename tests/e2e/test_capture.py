"""doctor --capture, and the machine that gpudibs-sim --replay makes of it."""

import json
import os
import pwd
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from engine import Engine
from guarding import CONTAINER, needs_container, needs_fdinfo
from harness import (
    ALICE,
    GIB,
    HOLD,
    PATIENCE_S,
    Machine,
    as_user,
    is_running,
    needs_root,
    stat_fields,
    wait_for,
)

SAMPLE = Path(__file__).parent / "capture-1.json"
REFUSED = 125
ABSENT = 10_000_000
IMPATIENT = {"GPUDIBS_DRIVER_TIMEOUT": "4s"}
STATUS = "sh", "-c", 'cat "$GPUDIBS_SIM/pids.json" && exec gpudibs status --json'
needs_host = pytest.mark.skipif(
    os.readlink("/proc/self/ns/pid") != "pid:[4026531836]", reason="this is a container"
)


def capture(machine, **options):
    """To standard output, which spares us the doctor's checks."""
    doctor = machine.call("gpudibs", "doctor", "--capture", "-", **options)
    assert doctor.returncode == 0, doctor.err
    return doctor.stem.with_suffix(".out")


def replay(path, *command, env=None, **options):
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("GPUDIBS_", "SLURM_"))}
    return subprocess.run(
        ["gpudibs-sim", "--replay", path, "--", *command],
        env={**clean, **(env or {})},
        cwd="/",
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        check=False,
        **options,
    )


def replayed_status(path, **options):
    """With each pid put back as it was captured."""
    result = replay(path, *STATUS, **options)
    assert result.returncode == 0, result.stderr
    pids, _, text = result.stdout.partition("\n")
    captured = {stand_in: int(pid) for pid, stand_in in json.loads(pids).items()}

    def restore(member):
        if pid := member.get("pid"):
            assert pid in captured or pid >= 1 << 22, "it could be a stranger's"
            member["pid"] = captured.get(pid, pid - ABSENT if pid > ABSENT else pid)
        return member

    return json.loads(text, object_hook=restore)


def comparable(status):
    """Of what is masked, the form remains. Energy never stops, so that is only known or not."""
    serials = {}

    def form(text):
        if not text or text.startswith("pci-"):
            return text
        return serials.setdefault(text, len(serials)), re.sub("[0-9a-f]", "0", text)

    def blur(member):
        member.update({key: form(member[key]) for key in ("uuid", "parent_id") if key in member})
        if "vendor" in member:
            member["id"] = form(member["id"])
            member["processes"].sort(key=lambda process: process["pid"] or 0)
        hidden = {"host", "user", "note", "energy_j", *(["name"] if "role" in member else [])}
        member.update({key: member[key] is not None for key in hidden & member.keys()})
        return member

    return json.loads(json.dumps(status), object_hook=blur)


def assert_replays(machine, **options):
    """Returns the status, for a look at whether there was anything to get wrong."""
    path = capture(machine, **options)
    status = machine.status(**options)
    assert comparable(replayed_status(path, **options)) == comparable(status)
    return status


def roles(gpu):
    return sorted(process["role"] for process in gpu["processes"])


def edited(tmp_path, edit):
    content = json.loads(SAMPLE.read_text())
    edit(content)
    path = tmp_path / "edited.json"
    path.write_text(json.dumps(content))
    return path


@pytest.fixture
def stage(simulate):
    """Starts a replay that lasts for the test."""
    empty = simulate("none")
    return lambda path: Machine(empty.stack, empty.directory, ["--replay", path])


class TestSameStatus:
    @pytest.mark.parametrize(
        "specification",
        [
            "mixed",
            "desktop",
            "2xh100 --driver 440.33.01",
            "2xh100 --driver 535.54.03",
            "2xh100 --no-nodes",
            "2xh100 --fault host-pids",
            "2xh100 --fault hidden",
            "2xh100 --fault no-process-memory",
            "2xh100 --fault no-process-list",
            "3xh100 --fault lost:1 --fault sensor:2 --fault throttle:0",
            "3xh100 --fault denied:1",
            "3xmi210 --fault denied:1 --fault sensor:2",
            "2xmi210 --fault host-pids",
            "cpx",
            "apu",
            "hybrid",
        ],
    )
    def test_on_each_kind_of_machine(self, simulate, specification):
        machine = simulate(*specification.split())
        machine.use("--gpu", 0, "--memory", "2G", "--util", 40)
        machine.use("--gpu", 0, "--compute", "--graphics", "--memory", "1G")
        assert assert_replays(machine)["gpus"][0]["state"] == "busy"

    @pytest.mark.parametrize("driver", ["450.80.02", "580.178.04"])
    def test_with_mig(self, simulate, driver):
        machine = simulate("mig", "--driver", driver)
        machine.hold("--gpu-ids", 2)
        machine.use("--gpu", 3)
        states = [gpu["state"] for gpu in assert_replays(machine)["gpus"]]
        assert states == ["unknown", "free", "leased", "busy", "free", "free"]

    def test_with_more_processes_than_a_first_guess(self, simulate):
        machine = simulate("1xh100")
        users = "for i in $(seq 70); do gpudibs-sim use --memory 1M --ready & done; wait"
        crowd = machine.start("sh", "-c", users)
        wait_for(lambda: crowd.out.count("ready") == 70)
        assert len(assert_replays(machine)["gpus"][0]["processes"]) == 70

    def test_with_leases_waiters_and_every_role(self, simulate):
        machine = simulate("4xh100")
        use = "gpudibs-sim use --ready"
        job = "sh", "-c", f"{use} --gpu 0 & {use} --gpu 1 & read line"
        rules = "--tolerate", "friend", "--on-intruder", "warn", "--on-stray", "warn"
        holder = machine.guard("--gpu-ids", 0, *rules, "--note", "sweep", "--", *job)
        wait_for(lambda: holder.out.count("ready") == 2)
        machine.use("--gpu", 0, "--name", "friend")
        machine.use("--gpu", 0, "--name", "foe")
        machine.use("--gpu", 2, "--name", "nvidia-cuda-mps-server", "--mps-server")
        machine.use("--gpu", 2, "--name", "Xorg", "--graphics")
        machine.use("--gpu", 1, "--mps")
        machine.guard("--gpu-ids", 0, "--", "true")
        wait_for(lambda: machine.status()["queue"])
        status = assert_replays(machine)
        assert [roles(gpu) for gpu in status["gpus"]] == [
            ["intruder", "job", "tolerated"],
            ["stray", "unleased"],
            ["tolerated", "tolerated"],
            [],
        ]

    @needs_fdinfo
    @pytest.mark.parametrize(
        "specification",
        ["2xmi210 --fdinfo", "cpx --fdinfo", "apu --fdinfo", "2xa770", "2xb580", "laptop"],
    )
    def test_with_drm_clients(self, simulate, specification):
        machine = simulate(*specification.split())
        gpu = int(specification != "apu --fdinfo")
        machine.use("--gpu", gpu, "--memory", "200M", "--gtt", "1G", "--forks", 2)
        machine.use("--gpu", gpu, "--graphics", "--memory", "100M")
        machine.use("--gpu", gpu, "--graphics", "--memory", 4096, "--no-queue")
        statuses = replayed_status(capture(machine)), machine.status()
        for gpu_status in (each for status in statuses for each in status["gpus"]):
            # Intel's is a difference of energies, which is as exact as the scheduler allows.
            if gpu_status["vendor"] == "intel":
                gpu_status["power_w"] = gpu_status["power_w"] is not None
        assert comparable(statuses[0]) == comparable(statuses[1])
        assert len(statuses[0]["gpus"][gpu]["processes"]) == 2

    @needs_fdinfo
    def test_counters_go_on_at_their_pace(self, simulate, stage):
        machine = simulate("1xb580")
        machine.use("--graphics", "--util", 60, "--video", 30)
        replayed = stage(capture(machine))

        def loads():
            gpu = replayed.status()["gpus"][0]
            found = [(each["utilization"], each["media_utilization"]) for each in gpu["processes"]]
            return gpu["power_w"] and found[0][0] and found

        assert wait_for(loads, "a load") == [(0.6, 0.3)]

    @needs_container
    @needs_host
    @pytest.mark.parametrize("driver", ["525.147.05", "550.54.15", "580.178.04"])
    def test_in_a_container(self, simulate, driver):
        """The simulator is inside too, so that only the driver's version casts doubt on pids."""
        path = simulate("none").directory / "capture.json"
        script = (
            f"mkfifo {path}.up; gpudibs-sim use --util 50 --ready > {path}.up & read up < {path}.up"
            f"; gpudibs doctor --capture - > {path}; gpudibs status --json"
        )
        inside = "gpudibs-sim", "-m", "2xh100", "--driver", driver, "--", "sh", "-c", script
        original = subprocess.run([*CONTAINER, *inside], capture_output=True, check=False)
        status = json.loads(original.stdout)
        assert (status["gpus"][0]["processes"][0]["utilization"] is None) == ("550" in driver)
        assert comparable(replayed_status(path)) == comparable(status)
        assert replay(path, "sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM

    @needs_root
    @needs_fdinfo
    @pytest.mark.parametrize("specification", ["hybrid --fdinfo", "laptop"])
    def test_from_a_plain_user_to_anyone(self, simulate, specification):
        machine = simulate(*specification.split())
        machine.use("--gpu", 0)
        machine.use("--gpu", len(machine.states()) - 1, "--graphics", **as_user(ALICE))
        path = capture(machine, **as_user(ALICE))
        status = machine.status(**as_user(ALICE))
        assert roles(status["gpus"][0]) == roles(status["gpus"][-1]) == ["unleased"]
        for who in as_user(ALICE), {}:
            assert comparable(replayed_status(path, **who)) == comparable(status)


class TestBrokenDrivers:
    @pytest.mark.parametrize("fault", ["hang", "crash", "mismatch"])
    def test_one_that_does_not_start_fails_alike(self, simulate, fault):
        machine = simulate("1xh100", "--fault", fault)
        env = {"GPUDIBS_DRIVER_TIMEOUT": "1s"} if fault == "hang" else {}
        original = machine.call("gpudibs", "status", env=env)
        result = replay(capture(machine, env=env), "gpudibs", "status", env=env)
        assert (result.returncode, result.stderr) == (1, original.err)

    def test_a_gpu_that_hangs_costs_only_its_own_answers(self, simulate):
        machine = simulate("3xh100")
        machine.use("--gpu", 2)
        machine.fault("hang:1")
        status = assert_replays(machine, env=IMPATIENT)
        assert [gpu["state"] for gpu in status["gpus"]] == ["free", "unknown", "busy"]

    def test_a_machine_with_no_gpu_has_none(self, simulate):
        result = replay(capture(simulate("none")), "gpudibs", "status")
        assert result.returncode == 1
        assert "no GPU found" in result.stderr

    def test_a_card_with_no_driver_is_found_again(self, simulate):
        machine = simulate("none")
        card = Path(machine.env["GPUDIBS_SYSROOT"], "sys/bus/pci/devices/0000:17:00.0")
        card.mkdir(parents=True)
        (card / "class").write_text("0x030200\n")
        (card / "vendor").write_text("0x10de\n")
        assert "0000:17:00.0" in replay(capture(machine), "gpudibs", "doctor").stdout

    def test_sysfs_files_that_fail_block_or_are_garbled_do_so_again(self, simulate):
        machine = simulate("3xmi210")
        drm = Path(machine.env["GPUDIBS_SYSROOT"], "sys/class/drm")
        failing, blocking, garbled = (
            drm / f"renderD{minor}/device/gpu_busy_percent" for minor in (128, 129, 130)
        )
        for path in failing, blocking, garbled:
            path.unlink()
        failing.symlink_to(".")
        os.mkfifo(blocking)
        garbled.write_text("12")
        gpus = assert_replays(machine, env=IMPATIENT)["gpus"]
        assert [gpu["utilization"] for gpu in gpus] == [None] * 3
        assert sorted(gpu["state"] for gpu in gpus) == ["free", "free", "unknown"]

    def test_a_crash_in_one_call_spoils_that_gpu_alone(self, tmp_path):
        crash = {"nvmlDeviceGetPowerUsage(gpu1)": {"fate": "crash"}}
        status = replayed_status(edited(tmp_path, lambda it: it["calls"].update(crash)))
        assert [bool(gpu["fault"]) for gpu in status["gpus"]] == [False, True, False, False]

    def test_a_replay_is_captured_as_it_was(self, stage, tmp_path):
        """The recorder meets here what the simulator cannot do: failures in single calls."""
        changes = {
            "nvmlDeviceGetPowerUsage(gpu1)": {"fate": "crash"},
            "nvmlDeviceGetTemperature(gpu0, 0)": {"result": 999},
        }
        again = capture(stage(edited(tmp_path, lambda it: it["calls"].update(changes))))
        calls = json.loads(again.read_text())["calls"]
        assert calls["nvmlDeviceGetPowerUsage(gpu1)"] == {"fate": "crash"}
        assert calls["nvmlDeviceGetTemperature(gpu0, 0)"]["result"] == 999
        assert calls["nvmlDeviceGetEnforcedPowerLimit(gpu1)"]["value"] == 700000


class TestSecrets:
    @needs_fdinfo
    def test_none_is_in_the_file(self, simulate, tmp_path):
        uuid, unique_id = "5ec2e7aa-1234-4abc-8def-c0ffeec0ffee", 0x5EC2E7BB12345678
        instance = "MIG-5ec2e7cc-1234-4abc-8def-decafdecaf00"
        gpus = [
            {"uuid": f"GPU-{uuid}"},
            {"instances": [{"profile": "1g.10gb", "uuid": instance}]},
            {"model": "mi210", "uuid": f"GPU-{unique_id:x}"},
        ]
        (tmp_path / "machine.json").write_text(json.dumps({"gpus": gpus}))
        machine = simulate(tmp_path / "machine.json", "--fdinfo")
        user = pwd.getpwuid(os.geteuid()).pw_name
        rules = "--tolerate", "secret-rule", "--tolerate", f"user:{user}"
        holder = machine.guard("--gpu-ids", 0, *rules, "--note", "secret note", "--", *HOLD)
        holder.await_text("running\n")
        use = "exec -a secret-program gpudibs-sim use --gpu 0,2 --name secret-name --ready"
        machine.start("bash", "-c", use).await_text("ready")
        client = machine.use("--gpu", 2, "--graphics", "--name", "Xorg")

        text = capture(machine).read_text()
        assert f"proc/{client.pid}/fdinfo/" in text
        assert '"name": "Xorg"' in text
        secrets = "secret", "5ec2e7", "c0ffee", "decaf", str(unique_id), machine.env["GPUDIBS_SIM"]
        assert [secret for secret in secrets if secret in text.lower()] == []
        words = set(re.findall(r"[\w.-]+", text))
        assert not words & {user, socket.gethostname(), "uid"}


class TestWriting:
    @pytest.mark.parametrize("path", ["missing/capture.json", "."])
    def test_a_bad_path_is_refused_before_the_driver_is_asked(self, simulate, path):
        machine = simulate("1xh100")
        doctor = machine.call("gpudibs", "doctor", "--capture", path)
        assert doctor.returncode != 0
        assert f"cannot write the capture to '{path}'" in doctor.err
        assert "inits 0\n" in machine.call("gpudibs-sim", "calls").out

    def test_an_older_file_is_replaced_whole(self, simulate):
        machine = simulate("1xh100")
        path = machine.directory / "my capture.json"
        path.write_text("old")
        with path.open() as reader:
            machine.call("gpudibs", "doctor", "--capture", path)
            assert reader.read() == "old"
        assert comparable(replayed_status(path)) == comparable(machine.status())

    def test_one_that_is_killed_leaves_the_old_file_and_no_process(self, simulate):
        machine = simulate("1xh100", "--fault", "hang")
        home = machine.directory / "home"
        home.mkdir()
        (home / "capture.json").write_text("old")
        doctor = machine.start("gpudibs", "doctor", "--capture", home / "capture.json")
        wait_for(lambda: "inits 0\n" not in machine.call("gpudibs-sim", "calls").out)
        children = Path(f"/proc/{doctor.pid}/task/{doctor.pid}/children").read_text().split()
        doctor.kill()
        assert children
        wait_for(lambda: not any(map(is_running, children)), "its children's end")
        assert [(file.name, file.read_text()) for file in home.iterdir()] == [
            ("capture.json", "old")
        ]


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


@needs_container
@needs_host
def test_the_processes_of_a_jobs_container_replay_as_the_jobs(simulate):
    machine = simulate("2xh100")
    engine = Engine(machine)
    engine.job()
    container = engine.container()
    wait_for(lambda: roles(machine.status()["gpus"][0]) == ["job"], "the adoption")
    assert roles(assert_replays(machine)["gpus"][0]) == ["job"]
    assert container.name[:12] not in capture(machine).read_text()
