"""ferry.compile."""

import ctypes
import subprocess

import ferry
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ferry._files import command_path


def test_compile_makes_libraries_and_executables(tmp_path):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    exported = jax.export.export(jax.jit(lambda x: jnp.sort(x) * 2))(spec)
    x, y = np.float32([3, 1, 2]), np.zeros(3, np.float32)
    library = ctypes.CDLL(ferry.compile(exported, tmp_path / "libtwice.so", shapes={0: [3]}))
    assert library.twice_run(*(ctypes.byref(ctypes.c_void_p(array.ctypes.data)) for array in (x, y)), None) == 0
    assert y.tolist() == [2, 4, 6] and "twice_run" in (tmp_path / "twice.h").read_text()
    assert (
        b"other_run"
        in ferry.compile(exported, tmp_path / "a", emit="static", name="other", shapes={0: [3]}).read_bytes()
    )

    np.save(tmp_path / "x.npy", x)
    executable = ferry.compile(exported, tmp_path / "twice.ferry", shapes={0: [3]})
    subprocess.run([command_path(), "run", executable, "--input=x.npy", "--output=y.npy"], cwd=tmp_path, check=True)
    assert np.load(tmp_path / "y.npy").tolist() == [2, 4, 6]
    with pytest.raises(ferry.CompileError, match="pentium9"):
        ferry.compile(exported, tmp_path / "x.so", cpu="pentium9", shapes={0: [3]})
