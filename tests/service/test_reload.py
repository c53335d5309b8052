import os
import signal
from contextlib import closing

import numpy as np

from benchmarks.systems.programs import Subscriber, descendants, eventually


def test_sighup_changes_only_what_changed(broker, serve, clip, tmp_path, ending):
    mosquitto = broker()
    heard = ending.enter_context(closing(Subscriber(mosquitto)))

    def file(*names, prefix="rppg-edge"):
        cameras = "".join(f'[cameras.{name}]\nsource = "{clip}"\nloop = true\n' for name in names)
        return f'[mqtt]\nurl = "{mosquitto.url}"\ntopic_prefix = "{prefix}"\nhome_assistant = true\n{cameras}'

    def reload(toml, answer):
        (tmp_path / "cameras.toml").write_text(f"[http]\nport = 0\n{toml}")
        for pid in (*descendants(service.process.pid), service.process.pid):  # as `systemctl kill` sends it
            os.kill(pid, signal.SIGHUP)
        eventually(lambda: answer in service.log())
        return service.get("health")["cameras"]

    service = serve(file("kept", "gone", "changed"))
    eventually(lambda: len(service.get("readings")) == 3)

    cameras = reload(file("kept") + 'model = "heavy"', "old settings stay: cameras.kept.model")
    assert list(cameras) == ["kept", "gone", "changed"]
    reload("[cameras", "old settings stay: it is not valid TOML")

    cameras = reload(file("kept", "new", "changed", prefix="other") + "region = [0, 0, 0.1, 0.1]", "Reloaded")
    assert list(cameras) == ["kept", "new", "changed"]
    assert "[mqtt] needs a restart" in service.log()
    assert "[http]" not in service.log()
    eventually(lambda: heard.readings("new") and service.camera("changed")["state"] == "running")
    assert service.get("readings?camera=changed") == []
    assert heard.readings("gone")[-1]["status"] == "no_face"
    eventually(lambda: not any({m.topic: m.payload for m in heard.messages if "gone_" in m.topic}.values()))

    kept = [reading for reading in heard.readings("kept") if reading["face_id"] == 0]
    assert len(kept) >= 2
    assert np.diff([reading["time_s"] for reading in kept]).max() < 1.1
    assert kept[-1]["status"] != "no_face" or kept[-1]["time_s"] > 19  # the file's end
    assert service.camera("kept")["restarts"] == 0
