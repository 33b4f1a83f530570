"""Reading a compact file with its includes and variables. No test here runs DD4hep."""

from pathlib import Path

import pytest

from sciglass_opt import UserError
from sciglass_opt.compact.geometry.documents import AttributeLocation, parse_xml
from sciglass_opt.compact.geometry.reader import CompactReader
from sciglass_opt.compact.geometry.resolver import resolve_documents

FIELD_MAP_FILES = {"a.xml": '<a><field field_map="maps/b.txt" name="b.txt"/></a>', "maps/b.txt": "1 2 3"}
# Each entity expands to ten of the previous one.
NESTED_ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))


@pytest.fixture
def read_documents(write_files):
    """Return a function that writes files, and reads the first as the compact file with some environment variables."""

    def write_and_read(contents, **environment):
        write_files(contents)
        return resolve_documents(CompactReader(next(iter(contents)), Path.cwd(), environment), {})

    return write_and_read


def format_string_constant(name, value):
    return f'<constant name="{name}" value="{value}" type="string"/>'


def test_resolve_documents_follows_includes_and_gives_each_file_a_unique_name(read_documents):
    contents = {
        "main.xml": f'<a>{format_string_constant("SUB", "two")}<include ref="${{ONE}}/x.xml"/>'
        '<includes><gdmlFile ref="file:${SUB}/x.xml"/><file ref="compact.xml"/></includes></a>',
        "one/x.xml": '<first><include ref="../compact.xml"/></first>',
        "two/x.xml": "<second/>",
        "compact.xml": "<third/>",
    }
    files = read_documents(contents, ONE="one").build_ddsim_files()
    assert len(files) == 4
    included_roots = [parse_xml(files[name]) for name in parse_xml(files["compact.xml"]).xpath("//@ref")]
    assert [root.tag for root in included_roots] == ["first", "second", "third"]
    [nested_name] = included_roots[0].xpath("//@ref")
    assert parse_xml(files[nested_name]).tag == "third"


@pytest.mark.parametrize(
    ("declared_encoding", "encoding"), [("UTF-8", "utf-8-sig"), ("ISO-8859-1", "latin-1"), ("UTF-16", "utf-16")]
)
def test_build_ddsim_files_ignores_comments_whitespace_and_encoding(read_documents, declared_encoding, encoding):
    expected_files = read_documents({"a.xml": '<a><b c="é"/></a>'}).build_ddsim_files()
    text = f'<?xml version="1.0" encoding="{declared_encoding}"?>\r\n<a>\r\n  <!-- note -->\r\n  <b c="é"/>\r\n</a>\r\n'
    assert read_documents({"a.xml": text.encode(encoding)}).build_ddsim_files() == expected_files


def test_replace_attributes_keeps_comments(read_documents):
    documents = read_documents({"a.xml": '<a><!-- note --><b c="1"/></a>'})
    edited_documents = documents.replace_attributes({AttributeLocation("a.xml", 1, "c"): "2"})
    assert edited_documents.texts == {"a.xml": '<a><!-- note --><b c="2"/></a>'}


def test_resolve_documents_gives_data_file_its_absolute_path(read_documents):
    [field] = parse_xml(read_documents(FIELD_MAP_FILES).texts["a.xml"])
    assert dict(field.attrib) == {"field_map": str(Path.cwd() / "maps/b.txt"), "name": "b.txt"}


def test_edited_data_file_changes_ddsim_files_and_fails_the_check(read_documents):
    documents = read_documents(FIELD_MAP_FILES)
    edited_documents = read_documents(FIELD_MAP_FILES | {"maps/b.txt": "1 2 44"})
    assert edited_documents.build_ddsim_files() != documents.build_ddsim_files()
    [data_file] = documents.data_files.values()
    with pytest.raises(UserError, match=r"b\.txt has changed"):
        data_file.check_unchanged()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<a>\n<include ref="missing.xml"/></a>', r"line 2 of .*a\.xml refers to missing\.xml, but there is no file"),
        ('<a><include ref="${UNSET}/b.xml"/></a>', "the variable UNSET is not set"),
        ('<a><include ref="http://127.0.0.1/b.xml"/></a>', "only local files are read"),
        ('<a><include ref="a.xml"/></a>', "includes itself"),
        ("<a><b></a>", r"a\.xml is not valid XML: .*line 1"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]><a>&e;</a>', "external entities are not read"),
        ('<!DOCTYPE a SYSTEM "secret.dtd"><a>&e;</a>', "is not valid XML"),
        ('<!DOCTYPE a [<!ENTITY % d SYSTEM "secret.dtd"> %d;]><a>&e;</a>', "is not valid XML"),
        pytest.param(f'<!DOCTYPE a [<!ENTITY e0 "x">{NESTED_ENTITIES}]><a>&e10;</a>', "is not valid XML", id="nested"),
    ],
)
def test_resolve_documents_rejects_invalid_file(read_documents, text, message):
    with pytest.raises(UserError, match=message) as error_info:
        read_documents({"a.xml": text, "secret.txt": "hunter2", "secret.dtd": '<!ENTITY e "hunter2">'})
    assert "hunter2" not in str(error_info.value)


def test_resolve_documents_expands_internal_entities_and_removes_dtd_and_schema(read_documents):
    text = (
        '<!DOCTYPE a SYSTEM "own.dtd" [<!ENTITY size "5*mm">]>'
        '<a xmlns:xs="urn:x" xs:noNamespaceSchemaLocation="own.xsd" b="&size;"/>'
    )
    [ddsim_text] = read_documents({"a.xml": text}).build_ddsim_files().values()
    assert ddsim_text.splitlines()[0] == '<a xmlns:xs="urn:x" b="5*mm"/>'


def test_reader_limits_total_size_of_all_files(write_files):
    text_of_600_kb = "<b>" + "<c/>" * 150_000 + "</b>"
    main_text = '<a><include ref="b.xml"/><include ref="c.xml"/></a>'
    write_files({"a.xml": main_text, "b.xml": text_of_600_kb, "c.xml": text_of_600_kb})
    with pytest.raises(UserError, match=r"c\.xml, the detector exceeds the limit of 2000 files and 1 MB"):
        resolve_documents(CompactReader("a.xml", Path.cwd(), {}, max_size_mb=1), {})


def test_string_constant_overrides_environment_variable(read_documents):
    text = f'<lccdd><define>{format_string_constant("M", "Lead")}</define><b material="${{M}}"/></lccdd>'
    documents = read_documents({"a.xml": text}, M="Iron")
    assert parse_xml(documents.texts["a.xml"]).xpath("//@material") == ["Lead"]
    assert documents.has_load_time_variables


def test_include_uses_last_definition_in_load_order(read_documents):
    """DD4hep reads the includes of <define> before its constants, and <define> before all other includes."""
    define = f'<define>{format_string_constant("F", "own")}<include ref="defaults.xml"/></define>'
    contents = {
        "a.xml": f'<lccdd><include ref="${{F}}.xml"/>{define}</lccdd>',
        "defaults.xml": f"<define>{format_string_constant('F', 'default')}</define>",
        "own.xml": "<b/>",
        "default.xml": "<b/>",
    }
    assert read_documents(contents).texts.keys() == {"a.xml", "defaults.xml", "own.xml"}


def test_variable_inside_attribute_is_not_expanded_but_changes_ddsim_files(read_documents):
    contents = {"a.xml": '<lccdd><b name="Calo_${ARM}"/></lccdd>'}
    left_documents, right_documents = read_documents(contents, ARM="left"), read_documents(contents, ARM="right")
    assert parse_xml(left_documents.texts["a.xml"]).xpath("//@name") == ["Calo_${ARM}"]
    assert left_documents.build_ddsim_files() != right_documents.build_ddsim_files()


def test_detector_filter_in_environment_changes_ddsim_files(read_documents):
    contents = {"a.xml": "<lccdd/>"}
    unfiltered_files = read_documents(contents).build_ddsim_files()
    assert read_documents(contents, IGNORED_DETECTORS=":Calo:").build_ddsim_files() != unfiltered_files
    assert read_documents(contents, UNRELATED=":Calo:").build_ddsim_files() == unfiltered_files
