import transformers
from transformers.dynamic_module_utils import get_imports


def test_an_export_without_tags_carries_code_that_needs_neither_numba_nor_nltk(cli, bert, tmp_path):
    transformers.BertForMaskedLM.from_pretrained(bert).save_pretrained(tmp_path / "model")
    transformers.BertTokenizer.from_pretrained(bert).save_pretrained(tmp_path / "model")
    cli("export", tmp_path / "model", "--out", tmp_path / "out")
    packages = {package for file in (tmp_path / "out").glob("*.py") for package in get_imports(file)}
    assert "torch" in packages and not packages & {"numba", "nltk", "set_lm"}
