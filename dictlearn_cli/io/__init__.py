"""Images and HDF5 results on disk: the only code that opens files."""
