import cv2
import numpy as np
import onnx
import pytest
import torch
from click.testing import CliRunner
from onnx import helper, numpy_helper

from rppg_edge.faces.network import LOG_LEVELS, WEIGHTS_PATH, Network
from rppg_training.recipes.faces import pictures
from rppg_training.recipes.faces.__main__ import main
from rppg_training.recipes.faces.networks import LAYERS, FaceNetwork, write_weights
from rppg_training.recipes.faces.windows import pose_faces

PICTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (20, 24), np.uint8), (72, 60))


@pytest.mark.parametrize("name", LAYERS)
def test_the_runtime_gives_the_trained_networks_answers(tmp_path, name):
    torch.manual_seed(0)
    network, batch = FaceNetwork(name), torch.from_numpy(PICTURE)[None, None]
    torch.nn.init.normal_(network.head.weight)
    for _ in range(20):  # moves the statistics that get folded in
        network(batch)
    write_weights(torch.nn.ModuleDict({name: network}), tmp_path / "faces.npz")
    expected = network.eval()(batch)[0].permute(1, 2, 0).detach().numpy()
    assert np.abs(Network(name, tmp_path / "faces.npz")(PICTURE) - expected).max() < 0.005 * np.abs(expected).max()


@pytest.mark.parametrize("name", LAYERS)
def test_opencv_runs_the_shipped_weights_as_convolutions_and_relus(tmp_path, name):
    nodes, weights = [], []
    with np.load(WEIGHTS_PATH) as stored:
        for index, stride in enumerate(stored[f"{name}.strides"].tolist()):
            kernel = stored[f"{name}.{index}.kernel"].astype(np.float32).transpose(3, 2, 0, 1)
            weights += map(
                numpy_helper.from_array, (kernel, stored[f"{name}.{index}.bias"]), (f"w{index}", f"b{index}")
            )
            shape = {"strides": [stride] * 2, "kernel_shape": kernel.shape[2:]}
            nodes.append(helper.make_node("Conv", [f"x{index}", f"w{index}", f"b{index}"], [f"y{index}"], **shape))
            nodes.append(helper.make_node("Relu", [f"y{index}"], [f"x{index + 1}"]))
    expected = Network(name)(PICTURE).transpose(2, 0, 1)[None]
    given = helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, [1, 1, *PICTURE.shape])
    answer = helper.make_tensor_value_info(f"y{index}", onnx.TensorProto.FLOAT, expected.shape)
    graph = helper.make_graph(nodes[:-1], name, [given], [answer], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), tmp_path / "net.onnx")
    net = cv2.dnn.readNetFromONNX(str(tmp_path / "net.onnx"))
    net.setInput(LOG_LEVELS[PICTURE][None, None])
    assert np.abs(net.forward() - expected).max() < 1e-3


def test_a_windows_label_says_where_its_face_is():
    torch.manual_seed(0)
    canvas = cv2.circle(np.zeros((132, 132), np.uint8), (66, 66), 10, 255, -1)
    count = 200
    faces = pose_faces(
        torch.from_numpy(canvas).expand(count, 1, -1, -1), torch.zeros(count, 1, 48, 48), torch.zeros(count, 3, 64, 64)
    )
    places = (torch.arange(48) - 23.5) / 30
    spot = faces.levels[:, 0] == faces.levels[:, 0, 12:36, 12:36].amax((1, 2), keepdim=True)
    seen = torch.stack([spot.sum(1).float() @ places, spot.sum(2).float() @ places], 1) / spot.sum((1, 2))[:, None]
    # A turn moves the middle of a face by more than its square, so the two only correlate.
    assert all(np.corrcoef(seen[:, axis], faces.poses[:, axis])[0, 1] > 0.75 for axis in (0, 1))


def test_the_recipe_runs_and_resumes(tmp_path, shared, monkeypatch):
    monkeypatch.setattr(pictures, "_DRAWN_HEADS", 2)
    monkeypatch.setattr(pictures, "_FRAMES_PER_VIDEO", 2)
    inputs = {"portraits": "portraits/FLUX*_0001[0-4]*.jpg", "footage": "footage/train/speech-1.mp4"}
    arguments = ["--yunet", shared / "models/face_detection_yunet_2023mar.onnx", "-o", tmp_path / "out"]
    for name in (*inputs, "backgrounds"):
        (tmp_path / name).mkdir()
        arguments += [f"--{name}", tmp_path / name]
    cv2.imwrite(str(tmp_path / "backgrounds/noise.png"), PICTURE)
    for name, pattern in inputs.items():
        for path in (shared / "data").glob(pattern):
            (tmp_path / name / path.name).symlink_to(path)
    for steps in (1, 2):
        result = CliRunner().invoke(main, [*map(str, arguments), "--steps", str(steps)], catch_exceptions=False)
        assert result.output.startswith(f"step {steps}:")
    assert torch.load(tmp_path / "out/state.pt")["adam"]["state"][0]["step"] == 2
    assert np.isfinite(Network("close", tmp_path / "out/faces.npz")(PICTURE)).all()
