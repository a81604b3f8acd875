"""Record what a torch function does, once, and play it back with no autograd, no dispatch and no allocation.

With small networks nearly all of torch's time goes on those three. Networks and losses are written once, in torch; this
part knows nothing of them, and tests/tapes holds what it plays equal to what torch computes.
"""
