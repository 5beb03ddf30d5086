import csv
import json
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import npusim
from tests.firmware_model.tflm.graphs import single, tensor
from tests.support.builds import saved

X = np.random.default_rng(0).integers(-128, 128, (70, 8, 8, 1), np.int8)


def save(path, layers, **network):
    npusim.save_tflite(npusim.Network(layers=layers, **network), path)
    return path


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.tflite"
    return save(path, [{"type": "fully_connected", "units": 7}], input=[8, 8, 1])


@pytest.fixture(scope="module")
def scores(model):
    simulator = npusim.Simulator(model)
    return np.concatenate([simulator.infer([x])[0] for x in X])


@pytest.fixture
def evaluate(cli):
    def document(*arguments):
        done = cli("eval", *arguments, "--json", "-")
        assert (done.status, done.err) == (0, "")
        return done.json

    return document


def crcs(arrays):
    return [[f"{zlib.crc32(array.tobytes()):08x}"] for array in arrays]


def found(document):
    return [sample["crc32"] for sample in document["samples"]]


def write(files):
    for name, array in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        array.tofile(name)


def test_workers_give_outputs_and_accuracy_in_order(evaluate, model, scores):
    ranked = np.argsort(-scores.astype(int), kind="stable")
    labels = np.concatenate([ranked[:35, 0], ranked[35:56, 4], ranked[56:, 5]])
    np.savez_compressed("set.npz", images=X, labels=labels)
    document = evaluate(model, "set.npz", "--jobs", 2, "--output-dir", "out")
    assert (document["top1"], document["top5"]) == (0.5, 0.8)
    assert found(document) == crcs(scores)
    np.testing.assert_array_equal(np.load("out/output0.npy"), scores, strict=True)
    rows = list(csv.DictReader(Path("out/samples.csv").read_text().splitlines()))
    assert [[row["output0_crc32"]] for row in rows] == crcs(scores)


@pytest.mark.parametrize(
    "store",
    [
        lambda file: np.save(file, X),
        lambda file: np.save(file, np.asfortranarray(X)),
        lambda file: np.save(file, X.reshape(70, 64)),
        lambda file: np.savez(file, *X),
        lambda file: np.savez(
            file, ids=np.arange(70), x=X[:, None], y=np.eye(7)[np.arange(70) % 7]
        ),
    ],
)
def test_arrays_are_read_however_they_are_stacked(evaluate, model, scores, store):
    with Path("set").open("wb") as file:
        store(file)
    assert found(evaluate(model, "set")) == crcs(scores)


def test_labels_that_were_saved_without_a_name_are_used(evaluate, model, scores):
    np.savez("set.npz", X, scores.argmax(1))
    assert evaluate(model, "set.npz")["top1"] == 1
    np.savez("set.npz", X[0].ravel(), X[1].ravel())
    assert found(evaluate(model, "set.npz")) == crcs(scores[:2])


def test_an_array_that_may_be_the_labels_is_named(evaluate, model, scores):
    np.savez("set.npz", x=X, truth=scores.argmax(1))
    document = evaluate(model, "set.npz")
    assert document["top1"] is None and "'truth'" in " ".join(document["notes"])


def test_a_folder_in_mlperf_tinys_layout_is_scored(evaluate, model, scores):
    write({f"set/tst_{n}.bin": x for n, x in enumerate(X)})
    rows = (f"tst_{n}.bin,7,{label}\n" for n, label in enumerate(scores.argmax(1)))
    Path("set/y_labels.csv").write_text("".join(rows))
    assert evaluate(model, "set")["top1"] == 1


def test_a_folder_holds_any_form_of_input_and_its_own_results(evaluate, model, scores):
    write({"set/s1.bin": X[0], "set/.DS_Store": X[0, 0], "set/README.md": X[0, 0]})
    np.save("set/s2.npy", X[1])
    np.savetxt("set/s10.csv", X[2, ..., 0], "%d", ",")
    Image.fromarray(X[3, ..., 0].view(np.uint8)).save("set/s11.png")
    image = npusim.Simulator(model).run(["set/s11.png"]).crc32
    Path("set/labels.csv").write_text("s11,0\ns10,1\ns2,2\ns1,3")
    for _ in range(2):
        document = evaluate(model, "set", "--output-dir", "set/out", "--csv", "set/all.csv")
        assert found(document) == [*crcs(scores[:3]), image]
    assert [sample["label"] for sample in document["samples"]] == [3, 2, 1, 0]


@pytest.mark.parametrize("classes", ["0123456", "abcdefg"])
def test_subfolders_are_classes(evaluate, model, scores, classes):
    write({f"set/{classes[scores[n].argmax()]}/{n}.bin": x for n, x in enumerate(X)})
    document = evaluate(model, "set")
    assert document["top1"] == 1
    assert ("(0 a, 1 b, " in " ".join(document["notes"])) == classes.isalpha()


def test_too_few_named_subfolders_give_no_accuracy_until_the_classes_are_listed(evaluate, model):
    write({"set/cat/0.bin": X[0], "set/=1+1/0.bin": X[1]})
    document = evaluate(model, "set", "--csv", "set.csv")
    assert document["top1"] is None
    assert "--classes" in " ".join(document["notes"])
    assert "\n'=1+1/0.bin," in Path("set.csv").read_text()
    Path("classes.txt").write_text("a\nb\ncat\nd\ne\n=1+1\ng\n")
    samples = evaluate(model, "set", "--classes", "classes.txt")["samples"]
    assert [sample["label"] for sample in samples] == [5, 2]


def test_a_model_with_two_inputs_takes_every_layout(evaluate):
    layers = [{"type": "sub", "input": ["a", "b"]}]
    model = save("two.tflite", layers, input=[{"name": n, "shape": [8, 8, 1]} for n in "ab"])
    simulator = npusim.Simulator(model)
    wanted = crcs(simulator.infer([X[n], X[n + 3]])[0] for n in range(3))
    np.savez("set.npz", b=X[3:6], a=X[:3])
    write({f"folders/{n % 3}/input{n // 3}.bin": X[n] for n in range(6)})
    Path("archives").mkdir()
    for n in range(3):
        np.savez(f"archives/{n}.npz", X[n], X[n + 3])
    for dataset in ("set.npz", "folders", "archives"):
        assert found(evaluate(model, dataset)) == wanted


def test_state_is_reset_between_samples(evaluate, corpus):
    case = corpus / "source" / "tflm_mnist_lstm"
    np.save("set.npy", [np.fromfile(case / "input0.bin", np.int8)] * 3)
    wanted = crcs([np.fromfile(case / "expected0.bin", np.int8)] * 3)
    assert found(evaluate(case / "model.tflite", "set.npy", "--npu", "none")) == wanted


def test_a_bad_sample_is_named_and_nothing_is_written(cli, model):
    write({f"set/{n}.bin": x[:4] if n == 50 else x for n, x in enumerate(X)})
    done = cli("eval", model, "set", "--output-dir", "out", "--json", "-")
    assert (done.status, done.out) == (2, "")
    assert "set: sample 50.bin: got 32 raw bytes" in done.err
    assert not list(Path("out").glob("*"))


def cut_short(file):
    np.save(file, X)
    file.truncate(1000)


def with_a_false_header(file):
    with zipfile.ZipFile(file, "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "|i1", "fortran_order": False, "shape": (10**12, 64)}
        np.lib.format.write_array_header_1_0(member, header)


@pytest.mark.parametrize(
    ("store", "message"),
    [
        (cut_short, "cut short"),
        (with_a_false_header, "cut short"),
        (lambda file: file.write(b"1,2,3"), "not a data set"),
        (lambda file: np.save(file, X[:0]), "no samples"),
        (lambda file: np.save(file, X[:, :4]), "int8 [70, 4, 8, 1], but tensor"),
        (lambda file: np.savez(file, X[0], X[1, :4]), "sample arr_1"),
        (lambda file: np.savez(file, x=np.array([{}])), "pickled"),
        (lambda file: np.savez(file, train=X, test=X), "cannot tell which"),
        (lambda file: np.savez(file, x=X, labels=[1, 2]), "2 labels for 70 samples"),
        (lambda file: np.savez_compressed(file, x=np.zeros((10**6 + 1, 64), "i1")), "limit"),
        (lambda file: np.savez_compressed(file, x=X, y=np.zeros(10**6 + 1, "i1")), "limit"),
    ],
)
def test_a_bad_data_set_is_one_line(cli, model, store, message):
    with Path("set").open("wb") as file:
        store(file)
    done = cli("eval", model, "set")
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert message in done.err


def test_memory_does_not_grow_with_the_data_set(cli, model):
    def peak_bytes(count):
        np.savez("set.npz", np.zeros((count, 64), np.longdouble))
        tracemalloc.start()
        try:
            arguments = "--jobs", 1, "--output-dir", "out", "--json", "out.json"
            assert cli("eval", model, "set.npz", *arguments).status == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    _, small, large = map(peak_bytes, (1, 100, 1000))
    assert large - small < 200_000


def test_labels_are_those_of_the_inputs_split(evaluate, model, scores):
    best = scores.argmax(1)
    np.savez("set.npz", x_val=X, y_test=(best + 1) % 7, y_val=best)
    assert evaluate(model, "set.npz")["top1"] == 1


def test_the_splits_of_a_data_set_are_not_its_classes(evaluate, tmp_path):
    model = save(tmp_path / "two.tflite", [{"type": "fully_connected", "units": 2}], input=[64])
    write({f"set/{split}/{kind}/0.bin": X[0] for split in ("train", "test") for kind in "ab"})
    document = evaluate(model, "set")
    assert document["top1"] is None and "are not classes" in " ".join(document["notes"])


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0.bin,1\n1.bin,7\n2.bin,3", "sample 1.bin is '7'"),
        ("0.bin,1\n1.bin,cat\n2.bin,3", "sample 1.bin is 'cat'"),
        ("0.bin,1\n2.bin,3", "no label for sample 1.bin"),
        ("1\n2", "2 labels for 3 samples"),
    ],
)
def test_a_fault_in_a_folders_own_labels_is_an_error(cli, model, rows, message):
    write({f"set/{n}.bin": X[n] for n in range(3)})
    Path("set/labels.csv").write_text(rows)
    done = cli("eval", model, "set")
    assert done.status == 2 and message in done.err


def test_one_subfolder_that_is_no_class_is_an_error(cli, evaluate, model):
    write({f"set/{label}/0.bin": X[0] for label in (0, 1, 70)})
    done = cli("eval", model, "set")
    assert done.status == 2 and "sample 70/0.bin is '70'" in done.err
    write({f"years/{year}/0.bin": X[0] for year in (2023, 2024)})
    assert evaluate(model, "years")["top1"] is None


def test_labels_serve_a_subfolder_and_a_list_of_classes_is_no_labels(evaluate, model, scores):
    write({f"set/images/{n}.bin": X[n] for n in range(3)})
    Path("set/labels.txt").write_text("\n".join(map(str, scores[:3].argmax(1))))
    assert evaluate(model, "set")["top1"] == 1
    Path("set/images/labels.txt").write_text("\n".join("abcdefg"))
    assert "lists the classes" in " ".join(evaluate(model, "set/images")["notes"])


def test_each_kind_of_change_to_the_inputs_is_counted(evaluate, model):
    write({"set/0.bin": X[0]})
    for n in 1, 2:
        Image.new("L", (8 + n, 8)).save(f"set/{n}.png")
    for n in 3, 4, 5:
        np.save(f"set/{n}.npy", np.full((8, 8), 0.0 if n == 3 else 1000.0 * n))
    notes = evaluate(model, "set")["notes"]
    [resized], [saturated] = ([n for n in notes if word in n] for word in ("resized", "saturated"))
    assert resized.startswith("2 of 6 samples") and resized.endswith("1.png")
    assert saturated.startswith("2 of 6 samples") and saturated.endswith("4.npy")


def dense(units):
    return {"type": "fully_connected", "units": units}


SOFTMAX = {"type": "softmax"}


@pytest.mark.parametrize(
    ("inputs", "layers", "classes", "has_accuracy", "has_top"),
    [
        (64, [dense(8), dense(64)], 3, False, False),  # an autoencoder
        (8, [dense(4), dense(8), {"type": "sigmoid"}], 3, False, False),
        (16, [dense(128)], 2, False, True),  # an embedding, which only the labels give away
        (16, [dense(128), SOFTMAX], 2, True, True),
        (16, [dense(12)], 2, True, True),
        (8, [dense(8), SOFTMAX], 2, True, True),
        (8, [dense(8)], 8, True, False),
    ],
)
def test_only_a_row_of_class_scores_is_ranked(
    cli, evaluate, inputs, layers, classes, has_accuracy, has_top
):
    arguments = save("m.tflite", layers, input=[inputs]), "--npu", "none"
    np.savez("set.npz", x=X.reshape(-1, inputs)[:16], y=np.arange(16) % classes)
    document = evaluate(*arguments, "set.npz")
    assert (document["top1"] is not None) == has_accuracy
    assert bool(document["samples"][0]["top_classes"]) == has_accuracy
    assert ("no row of class scores" in " ".join(document["notes"])) != has_accuracy
    assert ("top: " in cli("run", *arguments).out) == has_top


def test_labels_for_no_scores_are_an_error_unless_the_classes_are_listed(cli, evaluate):
    arguments = save("m.tflite", [dense(64)], input=[64]), "set.npy", "--npu", "none"
    np.save("set.npy", X[:2].reshape(2, 64))
    Path("labels.txt").write_text("0\n2")
    assert cli("eval", *arguments, "--labels", "labels.txt").status == 2
    Path("classes.txt").write_text("\n".join(f"class{n}" for n in range(64)))
    assert evaluate(*arguments, "--labels", "labels.txt", "--classes", "classes.txt")["labels"]


def test_the_scores_are_found_behind_an_embedding(evaluate):
    layers = [dense(5) | {"name": "embedding"}, dense(3), SOFTMAX | {"name": "scores"}]
    model = save("m.tflite", layers, input=[64], output=["embedding", "scores"])
    simulator = npusim.Simulator(model, npu="none")
    np.savez("set.npz", x=X[:8], y=[simulator.infer([x.ravel()])[1].argmax() for x in X[:8]])
    document = evaluate(model, "set.npz", "--npu", "none")
    assert (document["scores_output"], document["top1"]) == (1, 1)


@pytest.mark.parametrize(
    "options",
    [
        ("--json", "set/9.png"),
        ("--csv", "set/9.csv"),
        ("--json", "link"),
        ("--csv", "set/labels.csv"),
        ("--output-dir", "set/more"),
        ("--labels", "res/samples.csv", "--output-dir", "res"),
    ],
)
def test_no_sample_or_label_is_overwritten(cli, model, options):
    write({"set/0.bin": X[0, :1], "res/other": X[0]})  # the first sample would stop any work
    Image.new("L", (8, 8)).save("set/9.png")
    np.savetxt("set/9.csv", X[2, ..., 0], "%d", ",")
    Path("set/more").mkdir()
    np.save("set/more/output0.npy", X[0])
    Path("link").hardlink_to("set/9.png")
    for labels in "set/labels.csv", "res/samples.csv":
        Path(labels).write_text("0\n1\n2\n3")
    before = contents(".")
    done = cli("eval", model, "set", *options)
    assert done.status == 2 and "would overwrite an input" in done.err
    assert contents(".") == before


def test_samples_beside_the_results_are_still_samples(evaluate, model):
    write({"set/a/0.bin": X[0], "set/b/0.bin": X[1]})
    for _ in range(2):
        assert evaluate(model, "set", "--output-dir", "set/b")["count"] == 2


def test_a_disk_that_fills_leaves_the_earlier_results(cli, model):
    resource = pytest.importorskip("resource")
    np.save("few.npy", X[:2])
    np.save("many.npy", X)
    options = "--output-dir", "out", "--json", "out/all.json", "--jobs", 1
    assert cli("eval", model, "few.npy", *options).status == 0
    before, limits = contents("out"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))  # room for all but the JSON
    try:
        done = cli("eval", model, "many.npy", *options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert done.status == 2 and "cannot be written" in done.err
    assert contents("out") == before


@pytest.mark.filterwarnings("error")
def test_a_model_that_the_firmware_refuses_fails_with_complete_results(cli, tmp_path):
    values = tensor((1, 64), "uint8", 0.1)
    model = saved(tmp_path, single("LOGISTIC", [values], [tensor((1, 64), "uint8", 1 / 256)]))
    np.save("set.npy", X[:3].reshape(3, 64).view(np.uint8))
    done = cli("eval", model, "set.npy", "--npu", "none", "--json", "r.json", "--output-dir", "out")
    assert (done.status, done.err) == (1, "") and "FAIL" in done.out and "LOGISTIC" in done.out
    document = json.loads(Path("r.json").read_text())
    assert [each["kind"] for each in document["checks"] if not each["passed"]] == ["operators"]
    assert len(document["samples"]) == len(np.load("out/output0.npy")) == 3


def test_a_model_that_overflows_a_memory_fails_with_complete_results(cli, model, scores):
    np.save("set.npy", X[:3])
    small = "--npu=none", "--set=platform.memories.sram.size_kib=1", "--memory-mode=Sram_Only"
    done = cli("eval", model, "set.npy", *small, "--json", "-")
    assert done.status == 1 and found(done.json) == crcs(scores[:3])
    assert "sram" in " ".join(each["detail"] for each in done.json["checks"] if not each["passed"])
