"""Importing this imports torch and the networks, in a process that is distac's own: an actor, or the command line.

Those imports make half a million objects that last. Keeping the garbage collector off them takes a quarter off the
import's time, and spares it going over them again, in training and at exit.
"""

import gc
import importlib

gc.disable()
try:
    importlib.import_module("distac.nets.model")
finally:
    gc.freeze()
    gc.enable()
