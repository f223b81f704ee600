import pytest

import gcnpy
from gcnpy import BuildError, as_target


def test_a_target_id_is_written_in_llvms_order():
    assert str(as_target("gfx90a:xnack-:sramecc+")) == "gfx90a:sramecc+:xnack-"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gfx1030", "unknown target 'gfx1030'; choose from gfx803, gfx900"),
        ("mi50", "is a card; its target is gfx906"),
        ("gfx803:xnack+", "it takes none"),
        ("gfx900:sramecc+", r"choose from xnack\+, xnack-"),
        ("gfx906:xnack+:xnack-", "sets xnack twice"),
    ],
)
def test_a_wrong_target_names_the_choices(name, message):
    with pytest.raises(BuildError, match=message):
        as_target(name)


def test_the_default_card_is_found_by_a_target_or_its_name():
    assert gcnpy.default_gpu("gfx90a:xnack-").name == "mi210"
    assert gcnpy.default_gpu(gcnpy.as_target("gfx906")).name == "mi50"
    with pytest.raises(gcnpy.BuildError, match="unknown target"):
        gcnpy.default_gpu("gfx1100")
