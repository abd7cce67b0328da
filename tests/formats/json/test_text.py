import json
import random
import subprocess
import sys

import pytest

from tests.formats.samples import assert_walks_end_at_leaves, every_kind_of_split
from treesmith.formats.json.document import from_document
from treesmith.formats.json.text import parse


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_trailing_commas_and_byte_order_marks_load(encoding):
    text = '// a note\r\n{"url": "a//b, ]", /* } */ "é": [0.1, 2,], // more\r\n}'
    assert parse(text.encode(encoding)) == {"url": "a//b, ]", "é": [0.1, 2]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('{"é": 1\n "é" 2}'.encode(), "line 2, column 2: this is not valid JSON at '\"é\" 2}'"),
        (b'{"a": [1', "line 1, column 9: this is not valid JSON where the file ends"),
        ('{\n"é": 1}'.encode("cp1252"), "line 2 is not UTF-8"),
        (b"[" * 100_000, "limit of 900 levels"),
        (b'{"a":' * 100_000, "limit of 900 levels"),
    ],
    ids=["comma", "cut", "encoding", "deep lists", "deep objects"],
)
def test_text_that_is_not_json_is_refused_with_the_place(data, message):
    with pytest.raises(ValueError) as refusal:
        parse(data)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("before", "inserted", "message"),
    [
        ('"value": 0.3', '"value": 0.3, ', "tree.left.right: value is given twice"),
        ('"weights"', '"left": {}, ', "tree: left is given twice"),
        ('"task"', '"task": true, ', "params: task is given twice"),
        ('"task"', '"time_zones": {"0": "UTC", "0": "UTC"}, ', "params: time_zones.0 is given twice"),
        ('"tree"', '"tree": {}, ', "tree is given twice"),
    ],
)
def test_a_key_given_twice_is_refused_with_its_place(before, inserted, message):
    text = json.dumps(every_kind_of_split()).replace(before, inserted + before)
    with pytest.raises(ValueError) as refusal:
        from_document(parse(text.encode()))
    assert str(refusal.value) == message


def test_deep_nesting_does_not_overflow_the_stack_when_the_recursion_limit_is_raised():
    code = """
import sys
from treesmith.formats.json.text import parse
sys.setrecursionlimit(10**7)
assert parse(b'["' + b"[" * 9999 + b'"] // ' + b"{" * 9999) == ["[" * 9999]
parse(b'["]", /* ] */ ' * 500_000)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 1
    assert "limit of 900 levels" in result.stderr.splitlines()[-1]


def test_damaged_text_is_refused_or_else_is_a_sound_tree():
    rng, original = random.Random(0), json.dumps(every_kind_of_split()).encode()
    n_loaded = 0
    for _ in range(3000):
        data = bytearray(original)
        start = rng.randrange(len(data))
        data[start : start + rng.choice([0, 1, 9, 999])] = rng.choices(
            b'09-e.,:"{}[]/*\\ \0\xff', k=rng.randrange(3)
        )
        try:
            model = from_document(parse(bytes(data)))
        except ValueError as refusal:
            assert type(refusal) is ValueError
            continue
        n_loaded += 1
        assert_walks_end_at_leaves(model)
    assert 30 < n_loaded < 1500
