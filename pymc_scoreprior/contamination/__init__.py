"""The contamination density: which rows are outliers, given draws of the parameters."""
