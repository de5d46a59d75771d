# BookCorpusOpen, a book a row. A personal mirror whose licence is unknown: check that you may use it.
source: hf:lucadiliello/bookcorpusopen
column: text
revision: main
