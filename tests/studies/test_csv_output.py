"""Labels in a study's CSV files stay text."""

import pandas as pd

from case_studies.csv_output import write_csv


def test_formulas_are_escaped_and_negative_numbers_are_not(tmp_path):
    index = pd.MultiIndex.from_tuples([("=1+1", -1), ("a", 2)], names=["+name", "row"])
    write_csv(pd.DataFrame({"@x": [-1.5, 2], "label": ["-a", "b"]}, index), tmp_path / "table.csv")
    lines = (tmp_path / "table.csv").read_text().splitlines()
    assert lines == ["'+name,row,'@x,label", "'=1+1,-1,-1.5,'-a", "a,2,2.0,b"]
