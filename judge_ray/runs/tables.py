"""The schemas of the tables that more than one stage writes."""

import pyarrow as pa

JUDGMENTS = pa.schema(
    {**dict.fromkeys(("id", "criterion", "variant", "method", "split"), pa.string()), "value": pa.float64()}
)
