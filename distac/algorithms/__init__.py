"""One loss a file. None knows anything of processes.

These files use tensors through their methods and import torch for types only, so that the driver can read their
options without spending a second on that import.
"""
