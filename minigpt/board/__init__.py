"""The Decoding tab in TensorBoard. Python does all the arithmetic, and the page in `static` only draws."""
