"""What the four questions return. The JSON of the commands and the API, and the API's schemas, come from these.

Nothing here imports the kernel, so a page can show a stored result without loading a compiler. Stored results are
read back through these classes, so a field that is added needs a default.
"""
