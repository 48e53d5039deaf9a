"""Rotary tables with Megatron's parameters, for checking other kernels against."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from loquo._native import Array, Options, call, copied, lib, opened, view
from loquo.errors import ArgumentError


class RotaryEmbedding:
    """`settings` are further fields of lq_rotary_options, such as `scaling_type`.

    `config` is a transformers config, which then stands for all but the layout and `seq_length`.
    """

    def __init__(
        self,
        kv_channels: int | None = None,
        rotary_percent: float = 1.0,
        rotary_interleaved: bool = False,
        seq_len_interpolation_factor: float | None = None,
        rotary_base: float | None = None,
        *,
        use_glm_rope: bool = False,
        config: Mapping[str, Any] | None = None,
        short_factor: Sequence[float] = (),
        long_factor: Sequence[float] = (),
        ring_size: int = 1,
        ulysses_size: int = 1,
        rank: int = 0,
        **settings: Any,
    ) -> None:
        if len(short_factor) != len(long_factor):
            raise ArgumentError("short_factor and long_factor differ in length")
        layout = lib.LQ_ROTARY_INTERLEAVED if rotary_interleaved else lib.LQ_ROTARY_PLAIN
        options = Options(
            "lq_rotary_options",
            layout=lib.LQ_ROTARY_GLM if use_glm_rope else layout,
            config=None if config is None else json.dumps(config),
            kv_channels=kv_channels,
            rotary_percent=rotary_percent,
            seq_len_interpolation_factor=seq_len_interpolation_factor,
            rotary_base=rotary_base,
            short_factor=short_factor,
            long_factor=long_factor,
            factor_count=len(short_factor),
            **settings,
        )
        self._handle = opened("lq_rotary", lib.lq_rotary_open, options.pointer)
        self._place = (ring_size, ulysses_size, rank)
        info = lib.lq_rotary_get_info(self._handle)
        self._row_shape = (info.width // 2, 2) if use_glm_rope else (info.width,)
        self.kv_channels: int = info.kv_channels
        self.mscale: float = info.magnitude
        self.inv_freq = copied(info.frequencies, info.width // 2, np.float32)

    def forward(self, max_seq_len: int, offset: int = 0, packed_seq: bool = False) -> Array:
        """The table, of shape [n, 1, 1, width], or for GLM [n, 1, 1, width / 2, 2].

        Unless `packed_seq` is set, a context-parallel rank gets only its own rows.
        """
        ring_size, ulysses_size, rank = (1, 1, 0) if packed_seq else self._place
        positions = np.empty(max_seq_len // max(ring_size * ulysses_size, 1), np.int64)
        place = (ring_size, ulysses_size, rank)
        call(lib.lq_rotary_slice, max_seq_len, *place, view("int64_t", positions))
        return self.at(positions[None] + offset)

    __call__ = forward

    def at(self, position_ids: Any) -> Array:
        """The table for position ids of shape [batch, n], as [n, batch, 1, ...]."""
        positions = np.atleast_2d(position_ids).T.astype(np.int64, order="C", casting="safe")
        table = np.empty((*positions.shape, 1, *self._row_shape), np.float32)
        pointer = view("int64_t", positions)
        lib.lq_rotary_table(self._handle, pointer, positions.size, 0, view("float", table))
        return table

    def apply(self, values: Any, table: Any) -> Array:
        """Rotates queries or keys of shape [n, batch, heads, kv_channels] into a new array."""
        result = np.array(values, np.float32, order="C")
        if result.ndim != 4 or result.shape[3] != self.kv_channels:
            raise ArgumentError(
                f"values must be [n, batch, heads, {self.kv_channels}], not {result.shape}"
            )
        rows = np.broadcast_to(table, (*result.shape[:2], 1, *self._row_shape))
        pointer = view("float", np.ascontiguousarray(rows, np.float32))
        count, heads = math.prod(result.shape[:2]), result.shape[2]
        lib.lq_rotary_apply(self._handle, pointer, count, heads, view("float", result))
        return result
