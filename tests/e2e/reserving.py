"""What the tests of reservations, of trust and of full disks share."""

import json
import os


class Reservation:
    """What reserve --json has answered. env is that of a shell that has evaluated it."""

    def __init__(self, machine, process):
        assert process.finish() == 0, process.err
        self.answer, self.err = json.loads(process.out), process.err
        self.id = self.answer["id"]
        self.gpus = [gpu["index"] for gpu in self.answer["gpus"]]
        self.env = {k: v for k, v in self.answer["environment"].items() if v is not None}
        self.path = machine.state / "claims" / f"{self.id}.json"

    def edit(self, **fields):
        """Stands in for the passing of hours, and for a reboot."""
        before = self.path.stat()
        new = self.path.with_name(".edited")
        new.write_text(json.dumps({**json.loads(self.path.read_text()), **fields}))
        new.chmod(0o644)
        os.chown(new, before.st_uid, before.st_gid)
        new.rename(self.path)

    def expire(self):
        self.edit(expires="2001-01-01T00:00:00.000Z")


def start_reserve(machine, *arguments, span="1h", **options):
    return machine.start("gpudibs", "reserve", "--json", "--for", span, *arguments, **options)


def reserve(machine, *arguments, **options):
    return Reservation(machine, start_reserve(machine, *arguments, **options))


def release(machine, *arguments, **options):
    return machine.call("gpudibs", "release", *arguments, **options)


def lease_ids(machine, **options):
    return {one["id"] for gpu in machine.status(**options)["gpus"] for one in gpu["leases"]}


def roles(machine, **options):
    gpus = machine.status(**options)["gpus"]
    return {one["pid"]: one["role"] for gpu in gpus for one in gpu["processes"]}
