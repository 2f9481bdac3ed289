"""Makes transformers' cache of keys and values copy less. In a large batch, copying takes as long as the model does.

Each layer of the cache gets a subclass. Its keys and values are views of larger buffers, here called rooms, so tokens
and rows can be added in place.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from minigpt.models import pretrained
from minigpt.support.fast_paths import replaces

SPARE_TOKENS = 32


@replaces(pretrained.reorder_cache)
def move_few_rows(cache: Any, rows: Tensor) -> bool | None:
    """Copies only the rows that change their place, where the plain form copies all."""
    if not grow_in_place(cache):
        return None
    moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
    for layer in cache.layers:
        layer.keys, layer.key_room = _reordered(layer.keys, rows, moved, layer.key_room)
        layer.values, layer.value_room = _reordered(layer.values, rows, moved, layer.value_room)
    return True


def grow_in_place(cache: Any) -> bool:
    """Gives each layer a subclass with spare room, and returns whether this kind of cache allows that.

    The plain form copies all the keys and values to add a token.
    """
    if not _is_ordinary(cache):
        return False
    for layer in cache.layers:
        if type(layer).update is not _update:
            plain_class: Any = type(layer)
            layer.__class__ = _with_room(plain_class)
    return True


def _is_ordinary(cache: Any) -> bool:
    layers = getattr(cache, "layers", None)
    if not layers or not torch.is_inference_mode_enabled():
        return False
    return all(type(layer).__name__ == "DynamicLayer" and layer.is_initialized for layer in layers)


@functools.cache
def _with_room(layer_class: type) -> type:
    """The subclass keeps the name, by which the plain code knows an ordinary layer."""
    return type(layer_class.__name__, (layer_class,), {"update": _update, "key_room": None, "value_room": None})


def _update(layer: Any, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    layer.keys, layer.key_room = _appended(layer.keys, keys, layer.key_room)
    layer.values, layer.value_room = _appended(layer.values, values, layer.value_room)
    return layer.keys, layer.values


def _appended(old: Tensor, new: Tensor, room: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns old and new (B, H, T, D) joined along T, and the larger tensor of which that is a view."""
    B, _, T, _ = old.shape
    end = T + new.shape[2]
    room = _room_for(old, room, B, end)
    room[:B, :, T:end] = new
    return room[:B, :, :end], room


def _reordered(old: Tensor, rows: Tensor, moved: Tensor, room: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns `old[rows]`, and the larger tensor of which that is a view. `moved` lists the places that change."""
    T = old.shape[2]
    room = _room_for(old, room, len(rows), T)
    room[moved, :, :T] = old[rows[moved]]
    return room[: len(rows), :, :T], room


def _room_for(old: Tensor, room: Tensor | None, rows: int, tokens: int) -> Tensor:
    """Returns a tensor that starts with `old`, and can hold this many rows and tokens. That is `room`, if it can."""
    if room is not None and room.data_ptr() == old.data_ptr() and rows <= room.shape[0] and tokens <= room.shape[2]:
        return room
    B, H, T, D = old.shape
    room = old.new_empty(max(rows, 2 * B) if rows > B else B, H, tokens + SPARE_TOKENS, D)
    room[:B, :, :T] = old
    return room
