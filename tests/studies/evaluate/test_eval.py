import csv
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import npusim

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
    assert document["top1"] is None and "'truth'" in document["notes"][0]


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
    assert "--classes" in document["notes"][0]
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
    assert document["top1"] is None and "are not classes" in document["notes"][0]
