"""The command-line interface. Commands import lazily, which keeps `latentnav --help` fast."""
