"""What only a real GPU can show."""

import gc

import cv2
import numpy as np
import pytest

from rppg_edge.engines.check import TOLERANCES, check_engine, check_stream, pulse_error
from rppg_edge.engines.select import open_engine
from rppg_edge.vitals.spectrum import estimate_rate_bpm

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["onnx-cuda", "tensorrt"])
def backend(request, cuda, lab):
    return request.param


def ok(result):
    assert not result[0], result[0]
    return result[-1]


def test_an_application_keeps_its_own_driver_context(backend, model):
    """PyCUDA makes its context in this way."""
    from cuda.bindings import driver

    ok(driver.cuInit(0))
    parameters = (None,) if "ctxCreateParams" in driver.cuCtxCreate.__doc__ else ()  # new in CUDA 13
    own = ok(driver.cuCtxCreate(*parameters, 0, ok(driver.cuDeviceGet(0))))
    try:
        memory, read_back = ok(driver.cuMemAlloc(64)), np.zeros(64, np.uint8)
        ok(driver.cuMemsetD8(memory, 7, 64))
        with open_engine(model("lite"), backend) as engine:
            assert int(ok(driver.cuCtxGetCurrent())) == int(own)
            engine.prepare(4)
            check_engine(engine)
            assert int(ok(driver.cuCtxGetCurrent())) == int(own)
        assert int(ok(driver.cuCtxGetCurrent())) == int(own)
        ok(driver.cuMemcpyDtoH(read_back, memory, 64))
        assert (read_back == 7).all()
    finally:
        ok(driver.cuCtxDestroy(own))


def test_torch_computes_between_steps_and_after_the_engine_closes(backend, model):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs torch built for CUDA")
    counter, busy = torch.zeros(1, device="cuda"), torch.rand(2048, 2048, device="cuda")
    with open_engine(model("lite"), backend) as engine:
        row, known, pulses = engine.open_row(), engine.manifest.known_pulse, []
        for step in check_stream(engine.manifest.spec, len(known)):
            counter += (busy @ busy).isfinite().all()  # still running while the engine steps
            pulses.append(engine.step({row: step})[row])
    assert pulse_error(np.concatenate(pulses), known) < TOLERANCES["fp32"]
    assert (counter + 1).item() == len(pulses) + 1


def test_the_shipped_fp32_model_stays_fp32_and_says_so(backend, caplog):
    with open_engine("up-phys", backend) as engine:
        assert check_engine(engine) < 1e-3  # TF32 or FP16 anywhere would exceed this
    assert "up-phys runs in fp32" in caplog.text


def test_closing_gives_the_memory_back(backend, model):
    """It reads the whole GPU's free memory, so nothing else may be allocating there."""
    from cuda.bindings import driver

    from rppg_edge.engines.cuda.device import Gpu

    def used_while_open_and_after():
        with open_engine(model("up-phys"), backend) as engine:
            engine.prepare(16)
            used = [-driver.cuMemGetInfo()[1]]
        gc.collect()
        return [*used, -driver.cuMemGetInfo()[1]]

    gpu = Gpu()
    with gpu.current():
        _, settled = used_while_open_and_after()  # libraries load their kernels once
        while_open, after = [used_while_open_and_after() for _ in range(2)][-1]
    gpu.close()
    assert after - settled < (while_open - settled) / 10


@pytest.fixture(scope="module")
def contrast_phys(cuda, shared, tmp_path_factory):
    from rppg_export.exporter import write_step_graph
    from rppg_training.checkpoints import load_checkpoint

    network = load_checkpoint(shared / "models/contrast_phys_ubfc.pt")
    path = tmp_path_factory.mktemp("model") / "contrast-phys.onnx"
    write_step_graph(network, path, "fp16", "unused.weights")
    return network, path


def real_crops(shared, clip, spec):
    """A test host without the full clips or a detector may be given the crops, as data/crops/NAME.mp4."""
    from rppg_edge.faces.crop import crop_face
    from rppg_edge.faces.tracker import FaceTracker
    from rppg_edge.frames import Frame

    ready_cut = shared / "data/crops" / clip
    video, pictures = cv2.VideoCapture(str(ready_cut if ready_cut.exists() else shared / "data/clips" / clip)), []
    while (picture := video.read()[1]) is not None:
        pictures.append(picture)
    if ready_cut.exists():
        return np.float32(pictures)[..., ::-1]
    tracker = FaceTracker(max_faces=1)
    faces = ((frame, face) for n, frame in enumerate(map(Frame, pictures)) for face in tracker.update(frame, n / 30))
    return np.array([crop_face(frame, face, spec.crop_px, spec.crop_margin) for frame, face in faces])


@pytest.mark.parametrize(("clip", "true_bpm"), [("contact.mp4", 75.4), ("closeup.mp4", 53)])
def test_real_clips_read_the_same_in_fp16_on_cuda_as_in_fp32_on_the_cpu(shared, contrast_phys, clip, true_bpm):
    from rppg_export.reference import play_network

    network, path = contrast_phys
    spec = network.spec
    crops = real_crops(shared, clip, spec)
    steps = crops[: len(crops) // spec.step_frames * spec.step_frames].reshape(-1, *spec.step_shape).copy()
    with open_engine(path, "onnx-cuda") as engine:
        row, joiners, pulses = engine.open_row(), [], []
        for index, step in enumerate(steps):
            if index % 5 == 4:  # the batch grows under the face that is being read
                joiners.append(engine.open_row())
            pulses.append(engine.step({row: step} | dict.fromkeys(joiners, steps[-index]))[row])
    pulse, expected = np.concatenate(pulses)[spec.delay_frames :], play_network(network, steps)[spec.delay_frames :]
    rate_bpm, expected_bpm = (estimate_rate_bpm(x, spec.frame_rate_hz) for x in (pulse, expected))
    print(
        f"{clip}: {rate_bpm:.2f} bpm on CUDA, {expected_bpm:.2f} on the CPU, error {pulse_error(pulse, expected):.2g}"
    )
    assert pulse_error(pulse, expected) < TOLERANCES["fp16"]
    assert rate_bpm == pytest.approx(expected_bpm, abs=0.5)
    assert rate_bpm == pytest.approx(true_bpm, abs=2)
