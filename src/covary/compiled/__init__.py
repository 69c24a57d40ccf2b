"""Hot loops and random numbers: arrays in, arrays out. Nothing here knows a kernel."""
