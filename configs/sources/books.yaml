# BookCorpusOpen, with one book in each row. This is a personal mirror whose licence is unknown, so check that you may use it.
source: hf:lucadiliello/bookcorpusopen
column: text
revision: main
