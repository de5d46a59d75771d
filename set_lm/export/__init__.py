"""A trained model as a Hub folder, a stock BERT or an ONNX graph."""
