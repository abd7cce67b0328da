from treesmith import load
from treesmith.cli.reading_record import ReadingRecord
from treesmith.tree.model import COMMAND_LINE


def test_a_model_keeps_just_what_is_set_in_its_reading_record(loans, run):
    run("fit loans.csv --target bad --weight amount --missing unknown --cv 0 -o model.json")
    model = load("model.json").model_
    assert model.settings[COMMAND_LINE] == {"missing": ["unknown"], "weight": "amount"}
    assert ReadingRecord.of(model) == ReadingRecord(missing=["unknown"], weight="amount")
