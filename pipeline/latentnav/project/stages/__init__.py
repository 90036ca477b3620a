"""The DVC stages. Each reads its inputs, calls the library and writes its outputs."""
