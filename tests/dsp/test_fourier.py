import subprocess
import sys

import scipy.fft

from bandwatch.dsp.fourier import even_fast_length


def test_fast_lengths_agree_with_scipy():
    for least in [*range(1, 5000), 2**17 + 1, 2**23 + 1]:
        assert even_fast_length(least) == 2 * scipy.fft.next_fast_len((least + 1) // 2)


def test_the_analysis_starts_without_scipy():
    check = "import sys, bandwatch.analysis; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
