import sys

import pytest

import tiny

LOOK_UP = "from mmdet.registry import MODELS, RUNNERS; print(MODELS.get('CDDMSL').__name__, 'CDDMSLRunner' in RUNNERS)"


@pytest.mark.parametrize(
    "imports", ["import cddmsl; assert 'torch' not in sys.modules", "import mmdet.registry, cddmsl"]
)
def test_the_registries_know_our_parts_in_any_order_of_imports_and_under_any_program_name(imports):
    program = f"import sys; sys.argv[0] = 'cddmsl'; {imports}; {LOOK_UP}"
    assert tiny.spawn(sys.executable, "-c", program).split() == ["CDDMSL", "True"]
