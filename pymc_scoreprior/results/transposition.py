"""Regroup values that come one draw at a time into blocks of rows with all their draws."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from tempfile import SpooledTemporaryFile, gettempdir

import numpy as np

# With more rows times draws than this, the values pass through a temporary file as float32.
MAX_VALUES_IN_MEMORY = 8_000_000
# A block of this many rows times draws fits into the processor's cache.
_BLOCK_SIZE = 500_000


@dataclass(frozen=True)
class RowBlock:
    """Several quantities (first axis) for a range of rows (second axis), at all draws.

    A value is its offset plus its deviation. The deviations are small, so they keep their
    precision as float32.
    """

    rows: slice
    offsets: np.ndarray
    deviations: np.ndarray


def _validate_disk_space(byte_count: int) -> None:
    if byte_count > shutil.disk_usage(gettempdir()).free:
        raise ValueError(
            f"The rows times the draws need {byte_count / 1e9:.1f} GB of temporary space, which "
            "is more than is free. Thin the draws, or set TMPDIR to a larger disk."
        )


def iterate_row_blocks(
    draws: Iterable[Sequence[np.ndarray]], shape: tuple[int, int, int]
) -> Iterator[RowBlock]:
    """Yield consecutive blocks of rows.

    `draws` yields one vector over the rows for each quantity. `shape` is the number of draws, of
    quantities and of rows.
    """
    draw_count, quantity_count, row_count = shape
    is_small = draw_count * row_count <= MAX_VALUES_IN_MEMORY
    dtype = np.dtype("float64" if is_small else "float32")
    byte_count = draw_count * quantity_count * row_count * dtype.itemsize
    if not is_small:
        _validate_disk_space(byte_count)
    batch_size = max(MAX_VALUES_IN_MEMORY // row_count, 1)
    batch_starts = range(0, draw_count, batch_size)
    draws, offsets = iter(draws), None

    with SpooledTemporaryFile() as file:
        if not is_small:
            file.rollover()
        # Each batch of draws is stored with the axes row, quantity and draw.
        for start in batch_starts:
            batch = np.empty((min(batch_size, draw_count - start), *shape[1:]), dtype)
            for index, values in enumerate(islice(draws, len(batch))):
                if offsets is None:
                    offsets = np.nan_to_num(values, posinf=0, neginf=0).astype(float)
                np.subtract(values, offsets, out=batch[index])
            # A deviation that overflows must not become an infinite density.
            np.minimum(batch, np.finfo(dtype).max, out=batch)
            file.write(np.ascontiguousarray(batch.transpose(2, 1, 0)).data)
        assert offsets is not None

        block_height = max(_BLOCK_SIZE // draw_count, 1)
        for first_row in range(0, row_count, block_height):
            rows = slice(first_row, min(first_row + block_height, row_count))
            deviations = np.empty((quantity_count, rows.stop - first_row, draw_count), dtype)
            for start in batch_starts:
                target = deviations[..., start : start + batch_size].swapaxes(0, 1)
                position = start * row_count + first_row * target.shape[-1]
                file.seek(position * quantity_count * dtype.itemsize)
                target[...] = np.frombuffer(file.read(target.nbytes), dtype).reshape(target.shape)
            yield RowBlock(rows, offsets[:, rows], deviations)
