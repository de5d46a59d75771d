"""Reading files and labelled data sets, and turning texts into batches."""
