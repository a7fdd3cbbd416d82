"""From bytes to named columns, in batches: delimited text, workbooks, Parquet, MATLAB and DataFrames."""
