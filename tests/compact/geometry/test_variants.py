"""Parameters that select includes and data files."""

from pathlib import Path

import pytest

from sciglass_opt import UserError
from sciglass_opt.compact.geometry.documents import parse_xml
from sciglass_opt.compact.geometry.reader import CompactReader
from sciglass_opt.compact.geometry.settings import XmlParameterSettings
from sciglass_opt.compact.geometry.variants import DetectorVariants

# The constant `kind` selects the include through a second constant.
MAIN_XML = """<lccdd>
  <define>
    <constant name="kind" value="a" type="string"/>
    <constant name="file" value="${kind}.xml" type="string"/>
  </define>
  <include ref="${file}"/>
</lccdd>"""
GAP_CONSTANT = '<constant name="gap" value="1"/>'
KIND = XmlParameterSettings(choice=("a", "b"), constant="kind")


def read_variants(is_allowed=lambda _: True, **parameters):
    return DetectorVariants(CompactReader("main.xml", Path.cwd(), {}), parameters, is_allowed)


def test_apply_design_sets_constant_in_selected_include_without_reading_it_again(write_files):
    includes = {"a.xml": f"<define>{GAP_CONSTANT}</define>", "b.xml": f"<define><other/>{GAP_CONSTANT}</define>"}
    write_files({"main.xml": MAIN_XML, **includes})
    variants = read_variants(kind=KIND, gap=XmlParameterSettings(integer=(1, 5), constant="gap"))
    Path("b.xml").unlink()
    documents = variants.apply_design({"kind": "b", "gap": 4})
    assert documents.texts.keys() == {"main.xml", "b.xml"}
    assert parse_xml(documents.texts["b.xml"]).xpath("//@value") == ["4"]
    assert variants.merged_documents.texts.keys() == {"main.xml", "a.xml", "b.xml"}


def test_apply_design_resolves_selected_data_file(write_files):
    write_files({"main.xml": '<lccdd><field map="weak.txt"/></lccdd>', "weak.txt": "1", "strong.txt": "2"})
    variants = read_variants(map=XmlParameterSettings(choice=("weak.txt", "strong.txt"), xpath="//field/@map"))
    documents = variants.apply_design({"map": "strong.txt"})
    assert parse_xml(documents.texts["main.xml"]).xpath("//@map") == [str(Path.cwd() / "strong.txt")]
    assert [path.name for path in documents.data_files] == ["strong.txt"]
    assert [path.name for path in variants.merged_documents.data_files] == ["weak.txt", "strong.txt"]


def test_variants_reject_missing_include(write_files):
    write_files({"main.xml": MAIN_XML, "a.xml": "<a/>"})
    with pytest.raises(UserError, match=r"with kind = b: line \d of .* there is no file .*b\.xml"):
        read_variants(kind=KIND)


def test_variants_skip_missing_include_of_selection_that_is_not_allowed(write_files):
    write_files({"main.xml": MAIN_XML, "a.xml": "<a/>"})
    assert read_variants(lambda selection: selection["kind"] == "a", kind=KIND).selections == [{"kind": "a"}]
