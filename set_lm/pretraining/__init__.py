"""MLM and NSP on a prepared corpus."""
