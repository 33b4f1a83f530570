"""Finding and setting the XML attributes of parameters."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt import UserError
from sciglass_opt.compact.geometry.attributes import find_targets
from sciglass_opt.compact.geometry.documents import parse_xml
from sciglass_opt.compact.geometry.reader import CompactReader
from sciglass_opt.compact.geometry.resolver import resolve_documents
from sciglass_opt.compact.geometry.settings import XmlParameterSettings


@pytest.fixture(scope="module")
def documents(tmp_path_factory, write_files):
    directory = tmp_path_factory.mktemp("layers")
    contents = {
        "a.xml": '<a><define><constant name="Gap" value="2*mm"/></define><include ref="b.xml"/></a>',
        "b.xml": '<b><!-- c --><layer n="1"><slice t="1"/></layer><layer n="2"><slice t="3"/></layer></b>',
    }
    write_files(contents, directory)
    return resolve_documents(CompactReader("a.xml", directory, {}), {})


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Cn"]), min_size=1))
def test_replace_attributes_sets_only_the_targets_and_escapes_any_text(documents, value):
    settings = XmlParameterSettings(choice=(value, value + "x"), xpath=["//slice/@t", "//layer[2]/@n"], matches=[2, 1])
    targets = find_targets(documents, {"p": settings})["p"]
    edited_documents = documents.replace_attributes({target.location: value for target in targets})
    for texts in (edited_documents.texts, edited_documents.canonical_texts):
        assert parse_xml(texts["b.xml"]).xpath("//@*") == ["1", value, value, value]
        assert parse_xml(texts["a.xml"]).xpath("//@value") == ["2*mm"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            {"xpath": "//layer[3]/@n"},
            r"the XPath //layer\[3\]/@n matches nothing in the compact file or its 1 includes",
        ),
        ({"xpath": "//slice/@t"}, r'matches 2 attributes, not 1: <slice t="1"> in b\.xml; <slice t="3">'),
        ({"xpath": "//slice/@t", "matches": 3}, "matches 2 attributes, not 3"),
        ({"xpath": "//slice"}, "must select an attribute"),
        ({"xpath": "count(//slice)"}, "must select an attribute"),
        ({"xpath": "//slice[/@t"}, "is not a valid XPath"),
        ({"xpath": "//include/@ref"}, "matches an include"),
        ({"constant": "gap"}, "unknown constant 'gap'; did you mean 'Gap'"),
        ({"constant": "Gap"}, 'unit is required, such as unit = "mm"'),
        ({"xpath": "//layer[1]/@n"}, 'the parameter first also sets <layer n="1">'),
    ],
)
def test_find_targets_rejects_ambiguous_or_missing_target(documents, table, message):
    parameters = {
        "first": XmlParameterSettings(integer=(1, 5), xpath="//layer[@n=1]/@n"),
        "second": XmlParameterSettings(real=(1, 5), **table),
    }
    with pytest.raises(UserError, match=f"evaluator.vary.second: .*{message}"):
        find_targets(documents, parameters)
