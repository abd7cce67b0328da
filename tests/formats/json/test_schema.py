import json
from pathlib import Path

import jsonschema
import pytest

from tests.formats.samples import document, every_kind_of_split, leaf, oblique, split
from tests.random_trees import random_model
from treesmith.formats.json.document import to_document
from treesmith.formats.json.schema import published_schema

PUBLISHED = json.loads((Path(__file__).parents[3] / "docs" / "tree.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(PUBLISHED)


@pytest.mark.needs("pydantic", "2.12", "it words a schema in another way")
def test_the_published_schema_is_current():
    assert published_schema() == PUBLISHED, (
        "run: python -m treesmith.formats.json.schema > docs/tree.schema.json"
    )


def test_the_schema_accepts_the_formats_example_and_what_we_export():
    VALIDATOR.check_schema(PUBLISHED)
    VALIDATOR.validate({"$schema": "tree.schema.json", **every_kind_of_split()})
    for seed in range(10):
        VALIDATOR.validate(to_document(random_model(seed, forest=False, depth=3)))


@pytest.mark.parametrize(
    "node",
    [
        leaf(valeu=1),
        leaf("high"),
        leaf(left=leaf()),
        {"is_leaf": True},
        {"is_leaf": False, "feature_idx": 0, "threshold": 1, "left": leaf()},
        oblique(feature_idx=0),
    ],
)
def test_the_schema_rejects_a_faulty_node_at_any_depth(node):
    assert not VALIDATOR.is_valid(document(split(split(node))))
