import pytest

from npusim import BadInput
from npusim.config.limits import Limits
from npusim.studies.evaluate.dataset import Dataset
from npusim.studies.evaluate.labels import read_classes, read_labels
from npusim.studies.evaluate.scoring import class_numbers

FILES = ["a 1.png", "b.png", "x/c.png"]


def numbers(tmp_path, text, names=FILES, classes=None):
    path, dataset = tmp_path / "labels.csv", Dataset(3, None, names)
    path.write_bytes(text.encode())
    labels = read_labels(path, dataset, Limits())
    return class_numbers(labels, dataset, 3, classes)


@pytest.mark.parametrize(
    "text",
    [
        "2\n0\n1",
        "\ufeffMy labels\r\n\r\nlabel\r\n2\r\n0\r\n1\r\n",
        "2.000e+00\n0.000e+00\n1.000e+00\n",
        "2, 0, 1",
        "[2, 0, 1]",
        "2 0 1",
        ",label\n0,2\n1,0\n2,1",
        "label\nowl\nbig cat\ndog",
        "b.png,0\nx/c.png,1\nother.png,1\na 1.png,2",
        "Test set;;\n;;\nLabel;File;\n2,0;A 1.PNG;\n0,0;b.png;\n1,0;c.png;\n",
        "a 1.png 2\nb.png 0\nx/c.png 1",
        "file,category,label\na 1.png,0,2\nb.png,0,0\nc.png,1,1",
        "filename,fold,target,category\na 1.png,1,2,x\nb.png,2,0,y\nc.png,1,1,z",
        "a 1\t2\nb\t0\nc\t1",
        'n,path,size,class\n0,"D:\\set\\a 1.png",1,owl\n1,./b.png,1,cat\n2,set/x/c.png,1,dog',
    ],
)
def test_labels_are_read_as_people_save_them(tmp_path, text):
    assert numbers(tmp_path, text) == [2, 0, 1]


def test_features_go_by_the_name_of_the_recording_that_they_were_made_of(tmp_path):
    rows = "filename,target\nb.wav,0\nother.wav,0\na.wav,2\naudio/c.WAV,1"
    assert numbers(tmp_path, rows, names=["a.npy", "b.npy", "c.npy"]) == [2, 0, 1]


def test_rows_of_an_array_go_by_their_number(tmp_path):
    assert numbers(tmp_path, "id,label\n1,0\n0,2\n2,0", names=()) == [2, 0, 0]
    assert numbers(tmp_path, "label,id\n0,1\n1,2\n2,0", names=()) == [2, 0, 1]


def test_a_list_of_classes_numbers_the_names(tmp_path):
    assert numbers(tmp_path, "no\nYes\nno", classes=["yes", "silence", "no"]) == [2, 0, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "0 labels for 3 samples"),
        ("2\n0\n1\n1", "4 labels for 3 samples"),
        ("2\n0\n3", "sample x/c.png is '3', which is not a class from 0 to 2"),
        ("2\n0.5\n1", "sample b.png is '0.5'"),
        ("no\nyes\nno", "--classes"),
        ("a 1.png,2\nc.png,1", "no label for sample b.png"),
        ("a 1.png,2\nb.png,0\nb.png,1\nc.png,1", "two labels"),
        ("a 1.png,2,1\nb.png,0,1\nc.png,1,1", "which column"),
        ("file,class,target\na 1.png,2,1\nb.png,0,1\nc.png,1,1", "which column"),
        (",label\n1,2\n0,0\n2,1", "none of the samples"),
        ("p.png,2\nq.png,0\nr.png,1", "none of the samples"),
        ("a 1.png\nb.png\nx/c.png", "no labels"),
    ],
)
def test_unclear_labels_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        numbers(tmp_path, text)


@pytest.mark.parametrize("suffix", ["", ".bin"])
def test_pandas_index_is_not_taken_for_the_names(tmp_path, suffix):
    text = f",file,label\n1,3{suffix},1\n2,1{suffix},2\n3,2{suffix},0"
    assert numbers(tmp_path, text, names=["1.bin", "2.bin", "3.bin"]) == [2, 0, 1]


def test_pandas_index_alone_names_the_rows_of_an_array(tmp_path):
    assert numbers(tmp_path, ",label\n0,2\n1,0\n2,1", names=()) == [2, 0, 1]
    assert numbers(tmp_path, ",digit\n0,2\n1,0\n2,1", names=()) == [2, 0, 1]


@pytest.mark.parametrize(
    ("text", "names"),
    [("0 no\r\n1: big cat\r\n", ["no", "big cat"]), ("0 cats\n2 cats", ["0 cats", "2 cats"])],
)
def test_classes_may_follow_their_numbers(tmp_path, text, names):
    (path := tmp_path / "classes.txt").write_bytes(text.encode())
    assert read_classes(path, Limits()) == names
