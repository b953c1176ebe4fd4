from cli_support import FASHION_CNN, load


def test_the_c_example_classifies_as_tensorflow_does(classify, tmp_path):
    load(FASHION_CNN / "feeds.npz")["images"].tofile(tmp_path / "images.raw")
    with (tmp_path / "images.raw").open("rb") as images:
        lines = classify(FASHION_CNN / "model", stdin=images).stdout.split()
    assert list(map(int, lines)) == load(FASHION_CNN / "expect.npz")["classes"].tolist()


def test_the_c_example_reports_a_missing_model(classify):
    assert classify("nowhere", status=1).stderr.startswith("NOT_FOUND: ")
