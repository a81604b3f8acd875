"""An agent as one ONNX file: raw observations in, the environment's own actions out."""

import contextlib
import importlib.util
import io
import logging
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distac.envs.actions import BoxDecoder, Decoder, mask_pieces
from distac.envs.recipe import missing_extra
from distac.envs.spaces import assemble, leaves
from distac.errors import InputError
from distac.runs.agent import Agent
from distac.runs.files import write_atomically

_EXAMPLES = 3  # more than one, or the batch's size would be fixed in the file


class _Acting(torch.nn.Module):
    """`Agent.act` from end to end in torch, so that it can be traced. The networks are the agent's own."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self._step, self.spaces = agent.model.step, agent.spaces
        layout, actions = self.spaces.observations, self.spaces.actions
        self.examples = {
            _name("observation", field.path): torch.from_numpy(np.zeros((_EXAMPLES, *field.shape), field.space.dtype))
            for field in layout.fields
        }
        seen = assemble(layout.space, iter(self.examples.values()))
        self._takes_mask = self.spaces.masked and self.spaces.mask_in(seen) is None
        if self._takes_mask:
            self.examples["mask"] = torch.ones(_EXAMPLES, sum(actions.sizes), dtype=torch.bool)
        self.outputs = [_name("action", path) for path, _ in leaves(actions.space, "action")]
        if (memory := agent.model.initial_state(_EXAMPLES)) is not None:
            self.examples["memory"] = torch.from_numpy(memory)
            self.outputs.append("next_memory")

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        layout, actions = self.spaces.observations, self.spaces.actions
        seen, count, parts = inputs[: len(layout.fields)], inputs[0].shape[0], []
        for part in range(len(layout.parts)):
            own = [leaf for leaf, field in zip(seen, layout.fields, strict=True) if field.part == part]
            dtype = torch.int64 if part == layout.category_part else torch.float32
            flat = torch.cat([leaf.to(dtype).reshape(count, -1) for leaf in own], 1)
            parts.append(own[0] if part in layout.images else flat)
        if self.spaces.masked:
            given = inputs[len(seen)] if self._takes_mask else self.spaces.mask_in(assemble(layout.space, iter(seen)))
            flags = torch.cat([piece.bool().reshape(count, -1) for piece in mask_pieces(actions.space, given, 2)], 1)
            places = torch.from_numpy(actions.options.cumsum() - 1)
            parts.append(flags[:, places].reshape(count, *actions.options.shape) & torch.from_numpy(actions.options))

        policy, memory = self._step(tuple(parts), inputs[-1] if "memory" in self.examples else None)
        chosen = policy.mode()
        return [_decode(decoder, chosen) for decoder in actions.decoders] + ([] if memory is None else [memory])


def _decode(decoder: Decoder, actions: Tensor) -> Tensor:
    values, constant = actions[:, decoder.columns], torch.from_numpy
    if isinstance(decoder, BoxDecoder):
        values = constant(decoder.centre) + constant(decoder.radius) * values.double()
        values = values.maximum(constant(decoder.low)).minimum(constant(decoder.high))
        values = values.round() if decoder.whole else values
    else:
        values = values.long() + constant(decoder.starts.astype(np.int64))
    return values.to(constant(np.zeros(0, decoder.dtype)).dtype).reshape(actions.shape[0], *decoder.shape)


def _name(root: str, path: tuple[Any, ...]) -> str:
    return ".".join([root, *map(str, path)])


def export_onnx(agent: Agent, file: str | os.PathLike[str]) -> tuple[list[str], list[str]]:
    """Returns the names of the file's inputs and outputs. Its actions are the deterministic ones."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript"))):
        raise missing_extra("Exporting", "onnx")
    path = Path(file).expanduser()
    if path.is_dir() or (path.exists() and path.suffix != ".onnx"):
        raise InputError(f"{path} is there already, and is not an .onnx file. Choose another name.")
    acting, batch = _Acting(agent).eval(), torch.export.Dim("batch")
    inputs = list(acting.examples)
    try:
        with _hushed():
            program = torch.onnx.export(
                acting,
                (list(acting.examples.values()),),
                input_names=inputs,
                output_names=acting.outputs,
                dynamic_shapes=([{0: batch}] * len(inputs),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"torch cannot export the encoder {agent.config.encoder}: {error.__cause__ or error}"
        ) from None
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # tracebacks, with this machine's paths
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, model.SerializeToString())
    return inputs, acting.outputs


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """The exporter's remarks are about torch's insides, and nothing that the user can act on."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
