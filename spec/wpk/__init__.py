"""The parts of reader.py. Each names the page or the section of the specification that it follows."""
