"""The code that runs on the robot. It needs Python 3.8, and imports nothing else of latentnav."""
