"""A DataFrame's rows as a service receives them."""

import json


def json_rows(table):
    """Through real JSON text. pandas' own `to_json` would round the floats."""
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    return json.loads(json.dumps(records, default=lambda moment: moment.isoformat()))
