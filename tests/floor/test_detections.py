import pytest

from latentnav.floor.detections import Detections
from latentnav.utils.exceptions import FormatError


@pytest.fixture
def load_csv(tmp_path):
    def write_and_load(text):
        (path := tmp_path / "log.csv").write_bytes(text.encode())
        return [values.tolist() for values in Detections.load(path)]

    return write_and_load


@pytest.mark.parametrize(
    "text",
    [
        "speed,detected\n0.125,1\n1.5,0\n",
        "\ufeffSpeed,DETECTED\r\n\r\n0.125,TRUE\r\n,\r\n1.5,false",
        "sep=;\nspeed;detected;\n0,125;1;\n1,5;0;\n",
        "Hall, Monday\n\nVelocity (m/s)\tDetected\n0,125\tyes\n1,5\tno\n",
        ' speed , detected \n "0,125", 1.0 \n# a pause\nspeed,detected\n15e-1,0\n',
        ',note,detections,v\n0,"two\nlines",1,.125\n1,5" tiles,0,1.5\n',
        "# speed detected\n0.125   1\n1.5   0\n",
        "visible,speed,detected\n1,0.125,true\n1,1.5,0\n",
    ],
)
def test_load_accepts_csv_dialects(load_csv, text):
    assert load_csv(text) == [[0.125, 1.5], [1, 0], [1, 1]]


def test_load_reads_detected_and_visible_counts(load_csv):
    assert load_csv("speed;detected;visible\n0,1;17;20\n0,4;0;0\n") == [
        [0.1, 0.4],
        [17, 0],
        [20, 0],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: .*'speed,detected'"),
        ("\n0.1,1\n", "line 2: .* '0.1,1'"),
        ("speed,detected\n", "no rows"),
        ("speed,detected\n\n0,1,1\n", "line 3: '0,1,1' has 3 values .* semicolons"),
        ("speed,detected\n0.1,7\n", "line 2: detected is '7': .*'visible'"),
        ("speed,detected\n0.1,0.75\n", "line 2: detected is '0.75'"),
        ("speed,detected\n0.1\n", "line 2: detected is ''"),
        ("speed,detected\n#DIV/0!,1\n", "line 2: speed is '#DIV/0!'"),
        ("speed,detected\nnan,1\n", "line 2: speed is 'nan'"),
        ("speed,detected\n-0.1,1\n", "line 2: speed is '-0.1': .*0 to 10"),
        ("speed (km/h),detected\n1,1\n", "line 1: .*km/h.* m/s"),
        ("speed,v,detected\n1,1,1\n", "both 'speed' and 'v'"),
        ("speed,detected,visible\n0.1,9,5\n", "line 2: detected is '9': .*5 visible"),
        ("speed,detected,visible\n0.1,true,5\n", "line 2: detected is 'true'"),
        ("speed;detected;visible\n0,1;1;1.000\n", "line 2: visible is '1.000': thousands"),
        ('speed,detected,note\n0.1,1,"wet\n0.2,0,dry\n', "line 2: .*quote"),
    ],
)
def test_load_reports_line_and_value_of_invalid_input(load_csv, text, message):
    with pytest.raises(FormatError, match=message):
        load_csv(text)


def test_load_rejects_file_over_size_limit(load_csv):
    with pytest.raises(FormatError, match="2 MB"):
        load_csv("speed,detected\n" + "0.1,1\n" * 340_000)


def test_load_parses_scientific_notation(load_csv, tmp_path):
    (path := tmp_path / "mesures d'été.csv").write_text("speed;detected;visible\n6e-4;1,5E3;1e+05")
    assert [column.tolist() for column in Detections.load(path)] == [[0.0006], [1500], [100_000]]
    with pytest.raises(FormatError, match=r"detected is '1\.25e1'"):
        load_csv("speed,detected,visible\n1,1.25e1,20")
