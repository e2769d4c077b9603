"""Reads what `nvidia-smi -q` printed on a real machine, as XML or as text."""

import re
from dataclasses import dataclass, field
from xml.etree import ElementTree

MIB = 1 << 20
KINDS = {"C": "compute", "G": "graphics"}
THROTTLES = {
    "sw_power_cap": "power",
    "sw_thermal_slowdown": "thermal",
    "hw_thermal_slowdown": "thermal",
    "hw_power_brake_slowdown": "power_brake",
    "hw_slowdown": "hardware",
    "sync_boost": "sync_boost",
}


@dataclass
class Device:
    """A card or a MIG instance. Readings have the names and units of `gpudibs status --json`."""

    identity: dict
    total_bytes: int
    reserved_bytes: int
    readings: dict
    processes: list = field(default_factory=list)
    instances: list = field(default_factory=list)


def tree_of_text(text):
    """Gives "GPU Current Temp : 53 C" the tag gpu_current_temp, and nests by indentation."""
    path = [(-1, ElementTree.Element("log"))]
    for line in filter(str.strip, text.splitlines()):
        key, _, value = line.partition(" : ")
        depth = len(key) - len(key.lstrip())
        if card := re.fullmatch(r"GPU (\w+:\w+:\w+\.\w)", line):
            key, value = "gpu", card[1]
        while path[-1][0] >= depth:
            path.pop()
        element = ElementTree.SubElement(path[-1][1], re.sub(r"\W+", "_", key.strip().lower()))
        element.text = value.strip()
        path.append((depth, element))
    return path[0][1]


def text_at(element, *paths):
    """The forms and their versions name the same thing differently."""
    return next(filter(None, map(element.findtext, paths)), "N/A")


def number_at(element, *paths, scale=1):
    number = re.match(r"[\d.]+", text_at(element, *paths))
    return float(number[0]) * scale if number else None


def bytes_at(element, *paths):
    return int(number_at(element, *paths, scale=MIB) or 0)


def read_throttles(gpu):
    states = {
        re.sub(r"^clocks_\w+?_reason_", "", reason.tag): reason.text
        for group in gpu
        if group.tag.endswith("_reasons")
        for reason in group.iter()
    }
    active = {THROTTLES[name] for name in THROTTLES if states.get(name) == "Active"}
    known = any(states.get(name) in ("Active", "Not Active") for name in THROTTLES)
    return [name for name in dict.fromkeys(THROTTLES.values()) if name in active] if known else None


def read_sensors(gpu):
    def power(*names):
        groups = "gpu_power_readings", "power_readings"
        return number_at(gpu, *(f"{group}/{name}" for group in groups for name in names))

    percent = number_at(gpu, "utilization/gpu_util", "utilization/gpu")
    return {
        "utilization": percent and percent / 100,
        "power_w": power("power_draw", "average_power_draw"),
        "power_limit_w": power("enforced_power_limit", "current_power_limit"),
        "temperature_c": number_at(gpu, "temperature/gpu_temp", "temperature/gpu_current_temp"),
        "core_clock_mhz": number_at(gpu, "clocks/sm_clock", "clocks/sm"),
        "memory_clock_mhz": number_at(gpu, "clocks/mem_clock", "clocks/memory"),
        "throttle_reasons": read_throttles(gpu),
    }


def read_device(element, identity, readings):
    total, reserved, used = (
        bytes_at(element, f"fb_memory_usage/{name}", f"shared_fb_memory_usage/{name}")
        for name in ("total", "reserved", "used")
    )
    return Device(identity, total, reserved, {"memory_used_bytes": used, **readings})


def read_instances(gpu):
    """In XML each has an element. In text one follows another, each starting with its index."""
    yield from gpu.findall("mig_devices/mig_device")
    elements = []
    for item in gpu.findall("mig_device/*"):
        if item.tag == "index":
            elements.append(ElementTree.Element("mig_device"))
        elements[-1].append(item)
    yield from elements


def read_processes(gpu):
    """Pairs of a GPU instance, which may be N/A, and a process."""
    places = [item.text for item in gpu.findall("processes//gpu_instance_id")]
    entries = gpu.findall("processes/process_info") + gpu.findall("processes/process_id")
    for place, entry in zip(places, entries):
        kinds = [KINDS[letter] for letter in entry.findtext("type").split("+")]
        memory_bytes = bytes_at(entry, "used_memory", "used_gpu_memory")
        pid = int(text_at(entry, "pid", "."))
        yield place, {"pid": pid, "kinds": kinds, "memory_bytes": memory_bytes}


def read_card(gpu):
    identity = {
        "name": gpu.findtext("product_name"),
        "uuid": text_at(gpu, "uuid", "gpu_uuid"),
        "pci": gpu.get("id", gpu.text)[-12:].lower(),
    }
    card = read_device(gpu, identity, read_sensors(gpu))
    places = {"N/A": card}
    for element in read_instances(gpu):
        ids = {
            key: int(element.findtext(f"{key}_id")) for key in ("gpu_instance", "compute_instance")
        }
        card.instances.append(read_device(element, ids, {}))
        places[str(ids["gpu_instance"])] = card.instances[-1]
    for place, process in read_processes(gpu):
        places[place].processes.append(process)
    return card


def read_dump(path):
    """The driver's version and the card, for each moment that the file records."""
    if path.suffix == ".xml":
        logs = [ElementTree.parse(path).getroot()]
    else:
        sections = re.findall(r"^=+NVSMI LOG=+$(.*?)^#", path.read_text(), re.M | re.S)
        logs = map(tree_of_text, sections)
    return [(log.findtext("driver_version"), read_card(log.find("gpu"))) for log in logs]
