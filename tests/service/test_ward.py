"""One running service, as its page, its readers and Home Assistant see it."""

import base64
import json
import re
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.error import HTTPError

import cv2
import jinja2
import numpy as np
import pytest

from benchmarks.systems.programs import Broker, Service, Subscriber, eventually
from rppg_edge.painting import Person, painted_scene
from tests.browser import browser, page  # noqa: F401
from tests.io.tools import write

RESIDENT_BPM, NURSE_BPM = 66, 102
MISSING = "<b>Küche & hall"
CAMERAS = f"""
[cameras.bed]
source = "room.mp4"
loop = true
region = [0, 0, 0.5, 1]
[cameras.room]
source = "room.mp4"
loop = true
[cameras."{MISSING}"]
source = "none.mp4"
"""


@pytest.fixture(scope="module")
def ward(mosquitto_is_installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ward")
    people = [Person(RESIDENT_BPM, (90, 90), 80), Person(NURSE_BPM, (270, 90), 80, seed=1)]
    write(folder / "room.mp4", painted_scene(people, np.arange(20 * 15) / 15, 360, 180))
    with ExitStack() as stack:
        stack.callback((broker := Broker(folder)).kill)
        heard = stack.enter_context(closing(Subscriber(broker)))
        settings = f'token = "sesame"\npreview = true\n[mqtt]\nurl = "{broker.url}"\nhome_assistant = true'
        stack.callback((service := Service(folder, settings + CAMERAS)).kill)
        service.headers = {"Authorization": "Bearer sesame"}
        yield SimpleNamespace(service=service, broker=broker, heard=heard)


def shown_by_home_assistant(messages, camera):
    """What each of a device's entities shows after each state, by the rules of Home Assistant's MQTT integration."""
    latest, shown = {}, []
    for message in list(messages):
        latest[message.topic] = message.payload.decode()
        if message.topic != f"rppg-edge/{camera}/state":
            continue
        entities = dict(shown[-1]) if shown else {}
        for topic, payload in latest.items():
            announced = re.fullmatch(r"homeassistant/(binary_)?sensor/([\w-]+/)?[\w-]+/config", topic, re.ASCII)
            if not announced or (config := json.loads(payload))["device"]["name"] != camera:
                continue
            assert (config["state_topic"], config["availability_mode"]) == (message.topic, "all")
            value = jinja2.Template(config["value_template"]).render(value_json=json.loads(message.payload))
            if any(latest.get(each["topic"]) != "online" for each in config["availability"]):
                entities[config["name"]] = "unavailable"
            elif value:  # an empty one leaves the last value standing
                entities[config["name"]] = "unknown" if value == "None" else value
        shown.append(entities)
    return shown


def test_a_state_has_the_vitals_of_one_person_or_of_nobody(ward):
    state = eventually(lambda: [each for each in ward.heard.records("bed/state") if each["heart_rate_bpm"]])[0]
    assert (state["present"], state["status"]) == (True, "ok")
    assert state["heart_rate_bpm"] == pytest.approx(RESIDENT_BPM, abs=2)
    assert all(reading["box"][0] < 180 for reading in ward.heard.readings("bed") if reading["box"])

    eventually(lambda: any((each["heart_rate_bpm"] or 0) > 95 for each in ward.heard.readings("room")))
    before = len(ward.heard.records("room/state"))
    states = eventually(lambda: len(states := ward.heard.records("room/state")) > before and states)
    assert (True, "several_people") in {(each["present"], each["status"]) for each in states}
    assert {each["heart_rate_bpm"] for each in states} == {None}
    assert np.median(np.diff([each["unix_time_s"] for each in states])) == pytest.approx(1, abs=0.2)

    down = ward.heard.records(f"{MISSING}/state")[-1]
    assert (down["present"], down["status"], down["heart_rate_bpm"]) == (None, "down", None)
    records = [*states, *ward.heard.readings("bed"), *ward.service.get("readings")]
    assert {each["run_id"] for each in records} == {ward.service.get("health")["run_id"]}


def test_home_assistant_shows_a_value_or_unknown_or_unavailable(ward):
    eventually(lambda: any(each["heart_rate_bpm"] for each in ward.heard.records("bed/state")))
    shown = shown_by_home_assistant(ward.heard.messages, "bed")
    pairs = list(zip(ward.heard.records("bed/state"), shown, strict=False))
    for state, entities in pairs:
        if entities["Heart rate"] != "unavailable":
            assert entities["Heart rate"] == str(state["heart_rate_bpm"] or "unknown")
            assert entities["Presence"] == {True: "ON", False: "OFF", None: "unknown"}[state["present"]]
    assert ("ON", "unknown") in {(entities["Presence"], entities["Heart rate"]) for entities in shown}
    assert "ok" in {entities["Status"] for entities in shown}
    assert set(shown_by_home_assistant(ward.heard.messages, MISSING)[-1].values()) == {"unavailable"}

    with closing(Subscriber(ward.broker)) as late:
        eventually(lambda: late.records("bed/state"))
    retained = {message.topic: message.payload for message in late.messages if message.retain}
    assert all(topic.endswith(("/config", "/available")) for topic in retained)
    assert len({json.loads(retained[topic])["unique_id"] for topic in retained if topic.endswith("/config")}) == 18


def test_readings_are_filtered_by_camera_and_by_nothing_else(ward):
    eventually(lambda: {each["camera"] for each in ward.service.get("readings")} == {"bed", "room"})
    assert {each["camera"] for each in eventually(lambda: ward.service.get("readings?camera=bed"))} == {"bed"}
    assert ward.service.get("readings?camera=%3Cb%3EK%C3%BCche+%26+hall") == []
    for query, code in [("camera=attic", 404), ("camera=", 404), ("camrea=bed", 400), ("camera=bed&x", 400)]:
        with pytest.raises(HTTPError, match=str(code)):
            ward.service.get(f"readings?{query}")


def test_a_picture_is_blurred_outside_the_region(ward):
    def sharpness(camera):
        try:
            jpeg = base64.b64decode(ward.service.get(f"picture?camera={camera}&width=360")["jpeg"])
        except HTTPError:  # the file is between two plays
            return None
        edges = np.abs(cv2.Laplacian(cv2.imdecode(np.frombuffer(jpeg, np.uint8), 0), cv2.CV_32F))
        return edges[50:130, 50:130].max(), edges[50:130, 230:310].max()

    (inside, outside), (left, right) = eventually(lambda: sharpness("bed")), eventually(lambda: sharpness("room"))
    assert inside > left / 2
    assert outside < right / 5


def test_the_page_asks_for_the_token_and_then_shows_each_camera(ward, page):  # noqa: F811
    addresses, errors = [], []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("pageerror", errors.append)
    page.set_viewport_size({"width": 390, "height": 900})
    page.goto(ward.service.url)
    for token, answer in [("open", "That is not the token."), ("sesame", "Degraded")]:
        page.locator("#token").fill(token)
        assert not page.locator("#cameras section").count()
        page.keyboard.press("Enter")
        page.get_by_text(answer).wait_for()

    assert page.locator("#cameras h2").all_inner_texts() == ["bed", "room", MISSING]
    bed, _, missing = page.locator("#cameras section").all()
    assert "none.mp4" in missing.inner_text()
    label = eventually(lambda: re.search(r"(\d+) bpm", bed.locator(".labels").text_content()))
    assert int(label[1]) == pytest.approx(RESIDENT_BPM, abs=2)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert not errors
    assert not any("sesame" in address for address in (*addresses, page.url))

    page.route("**/overview", lambda route: route.abort())
    page.get_by_text("Disconnected").wait_for()
    assert "bpm" not in page.inner_text("body")
