"""`set-lm vocabulary`: a WordPiece vocabulary for the text of one field or language."""
