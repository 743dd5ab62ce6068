"""The linear probe of outlines and boxes: one logit for each token of the frozen encoder.

The tokens of a frame lie on a grid, whose places are called cells. They can be too large to store,
so the probe runs the encoder itself. It is fitted on a sample of cells, and scores as a stream.
"""
