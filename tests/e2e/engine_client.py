"""The command of the stand-in engine. It treats its options, cidfile and signals as docker does."""

import csv
import json
import os
import signal
import socket
import sys

words = sys.argv[1:]
host = os.environ.get("DOCKER_HOST")
if words[0] == "-H":
    _, host, *words = words
if not host:
    sys.exit("Cannot connect to the daemon")


def ask(verb, **details):
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.connect(host.removeprefix("unix://"))
        daemon.sendall(json.dumps({"verb": verb, **details}).encode() + b"\n")
        answer = json.loads(daemon.makefile().readline())
    if "error" in answer:
        sys.exit(answer["error"])
    return answer["value"]


def run(words):
    options = {"--device": [], "--env": [], "--gpus": [], "--cidfile": []}
    if detach := words[0] == "-d":
        words.pop(0)
    while words[0].startswith("-"):
        name, equals, value = words.pop(0).partition("=")
        options[name].append(value if equals else words.pop(0))
    devices = options["--device"]
    for [field] in csv.reader(options["--gpus"]):
        devices += field.removeprefix("device=").split(",")

    cidfile = open(options["--cidfile"][-1], "x") if options["--cidfile"] else None  # noqa: SIM115
    name = ask("create", command=words, devices=devices, env=options["--env"])
    if cidfile:
        with cidfile:
            cidfile.write(name)
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGUSR1:
        signal.signal(number, lambda number, _: ask("pass on", name=name, signal=number))
    ask("start", name=name)
    if detach:
        print(name)
    else:
        sys.exit(ask("wait", name=name))


if words[0] == "run":
    run(words[1:])
elif words[0] == "kill":
    print(ask("kill", name=words[2], signal=int(words[1].removeprefix("--signal="))))
else:
    assert words[:3] == ["container", "inspect", "--format={{.State.Running}}"]
    print(json.dumps(ask("inspect", name=words[3])))
