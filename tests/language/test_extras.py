import sys

import pytest

from fedlab.language.support import extras


@pytest.mark.parametrize(
    ("missing", "listed"),
    [
        (["jax"], "jax, which is"),
        (["jax", "ray"], "jax and ray, which are"),
        (["jax", "ray", "sklearn"], "jax, ray and sklearn, which are"),
    ],
)
def test_missing_modules_are_listed_as_in_a_sentence(missing, listed, monkeypatch):
    for module in missing:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"This needs {listed} not installed. Run `pip install"):
        extras.require_all(["numpy", *missing], "This")
