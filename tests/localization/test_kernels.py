import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from latentnav.localization.kernels.rng import derive_key, sample_normal_pair, sample_uniform
from latentnav.project.paths import PACKAGE_DIRECTORY


def test_derive_key_matches_splitmix64_reference_sequence():
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [derive_key(1234567, label) % 2**64 for label in range(3)] == expected


def test_samplers_are_uniform_and_independent_normal():
    pairs = np.array([sample_normal_pair(7, label) for label in range(3000)])
    assert (
        stats.kstest([sample_uniform(7, label) for label in range(3000)], "uniform").pvalue > 0.01
    )
    assert stats.kstest(pairs.ravel(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(pairs.T)[0, 1]) < 0.05


@pytest.mark.slow
def test_compile_kernel_invalidates_cache_when_another_file_changes(tmp_path):
    shutil.copyfile(PACKAGE_DIRECTORY / "localization/kernels/jit.py", tmp_path / "jit.py")
    (tmp_path / "caller.py").write_text(
        "from constant import VALUE\nfrom jit import compile_kernel\n"
        "@compile_kernel\ndef get_value():\n    return VALUE\n"
    )
    script = "from caller import get_value; print(get_value(), len(get_value.stats.cache_hits))"
    outputs = []
    for value in (1, 1, 22):
        (tmp_path / "constant.py").write_text(f"VALUE = {value}\n")
        outputs.append(
            subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split()
        )
    assert outputs == [[b"1", b"0"], [b"1", b"1"], [b"22", b"0"]]
