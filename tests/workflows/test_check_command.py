from support import PROB, read, refusal, run, voc_xml, write_voc

BOX = (11, 11, 40, 40)


def test_counts_by_split_with_each_image_once(tmp_path):
    xml = {"a": voc_xml([("cat", BOX), ("dog", BOX)]), "b": voc_xml([("cat", BOX), ("cat", (5, 5, 5, 5))])}
    write_voc(tmp_path, xml)
    (tmp_path / "ImageSets/Main/aircraft_test.txt").write_text("a\n")
    (tmp_path / "ImageSets/Main/dog_test.txt").write_text("a  1\nb -1\n")
    output = run(PROB, "check", tmp_path, "--json", tmp_path / "report.json").stdout
    report = read(tmp_path / "report.json")
    assert (report["images"], report["boxes"], report["classes"]) == (2, 3, {"cat": 2, "dog": 1})
    assert {name: split["boxes"] for name, split in report["splits"].items()} == {
        "aircraft_test": 2,
        "test": 3,
    }
    assert [(problem["file"], problem["fatal"]) for problem in report["problems"]] == [
        (str(tmp_path / "Annotations/b.xml"), False)
    ]
    assert "b.xml: the cat at [5.0, 5.0, 5.0, 5.0] has no area" in output
    assert "dog" in run(PROB, "check", tmp_path, "--split", "aircraft_test").stdout


def test_every_fault_is_named_with_its_file(tmp_path):
    good = voc_xml([("cat", BOX)])
    xml = dict.fromkeys(["fine", "cut", "gone"], good)
    xml |= {"broken": good[:-9], "resized": voc_xml([("Cat", BOX)], (200, 160))}
    write_voc(tmp_path, xml, [*xml, "unlisted"])
    (tmp_path / "JPEGImages/gone.jpg").unlink()
    cut = tmp_path / "JPEGImages/cut.jpg"
    cut.write_bytes(cut.read_bytes()[:-60])
    result = run(PROB, "check", tmp_path, ok=False)
    faults = [line for line in result.stdout.splitlines() if line.startswith("fault: ")]
    causes = ["broken.xml", "'unlisted'", "['Cat', 'cat']", "cut.jpg", "gone.jpg", "resized.jpg is 100 x 80"]
    assert all(cause in fault for cause, fault in zip(causes, faults, strict=True))
    assert "6 faults" in result.stderr


def test_the_report_never_replaces_the_annotations(scenes):
    annotations = scenes / "annotations/instances_test.json"
    assert "overwrite" in refusal("check", scenes, "--json", annotations)
    assert "categories" in read(annotations)
